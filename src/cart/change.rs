//! What a request asks of one line. `lines/` applies it.

use serde::{Serialize, Serializer};

use super::line::place_of;
use super::{Attributes, Cart, Home, LineId, LineName, ListName, Metadata, MetadataPatch, ProductId};

/// How a request names a line.
#[derive(Clone, Debug)]
pub enum LineRef {
    Name(LineName),
    Id(LineId),
    /// A whole line, as GET gave it: the line with that id if the cart has one, or else the line with that name.
    /// An add always goes by the name.
    IdOrName(LineId, LineName),
}

impl LineRef {
    pub fn id(&self) -> Option<LineId> {
        match self {
            Self::Id(id) | Self::IdOrName(id, _) => Some(*id),
            Self::Name(_) => None,
        }
    }

    pub fn name(&self) -> Option<&LineName> {
        match self {
            Self::Name(name) | Self::IdOrName(_, name) => Some(name),
            Self::Id(_) => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Op {
    /// 0 removes the line.
    Set(u32),
    Add(u32),
    /// Stops at 0.
    Subtract(u32),
    Edit(Edit),
    Move(Move),
}

#[derive(Clone, Debug, Serialize)]
pub struct Move {
    /// `None` is the cart.
    pub to: Option<ListName>,
    /// `None`, or more than there is, moves the whole line.
    pub quantity: Option<u32>,
}

/// New values for a line that keeps its id and its place. What is `None` stays as it is.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Edit {
    pub quantity: Option<u32>,
    pub product_id: Option<ProductId>,
    /// `Some(None)` takes the attributes away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attributes: Option<Option<Attributes>>,
}

/// One operation on one line.
#[derive(Clone, Debug)]
pub struct Change {
    pub line: LineRef,
    /// Where a name is looked for. An id finds its line wherever it is.
    pub home: Home,
    pub op: Op,
    pub metadata: MetadataPatch,
    /// The line must not grow past it in this change.
    pub max_quantity: Option<u32>,
    /// Nor must the sum of the product's lines in the cart grow past this.
    pub max_product_quantity: Option<u32>,
    /// Adds by name, under this change's line.
    pub add_ons: Vec<Change>,
}

impl Change {
    pub fn new(line: LineRef, op: Op) -> Self {
        Self {
            line,
            home: Home::default(),
            op,
            metadata: MetadataPatch::default(),
            max_quantity: None,
            max_product_quantity: None,
            add_ons: Vec::new(),
        }
    }

    /// The id to look for, before any name.
    pub(super) fn sought_id(&self) -> Option<LineId> {
        match (&self.line, &self.op) {
            (LineRef::IdOrName(..), Op::Add(_)) => None,
            (line, _) => line.id(),
        }
    }

    /// Whether it may read or change the cart's lists.
    pub(super) fn reaches_lists(&self, cart: &Cart) -> bool {
        let may_be_listed = |id| !cart.lists.is_empty() && place_of(&cart.lines, id).is_none();
        self.home.list.is_some()
            || matches!(self.op, Op::Move(_))
            || self.sought_id().is_some_and(may_be_listed)
            || self.home.parent.is_some_and(may_be_listed)
    }
}

/// One of the lines that replace a cart's.
#[derive(Clone, Debug)]
pub struct Item {
    pub name: LineName,
    /// If no line has the name, the line with this id takes it, and keeps its place.
    pub line_id: Option<LineId>,
    /// For an add-on: the id of another item.
    pub parent: Option<LineId>,
    /// 0 is no line.
    pub quantity: u32,
    /// Replaces the line's. `None` leaves it alone.
    pub metadata: Option<Metadata>,
}

/// What an idempotency key is bound to. Stored keys hold a digest of it, so the first four fields are fixed, and the
/// others are left out unless a request uses them.
#[derive(Default, Serialize)]
struct Meaning<'a> {
    op: &'a str,
    product_id: Option<&'a ProductId>,
    attributes: Option<&'a Attributes>,
    quantity: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    line_id: Option<LineId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edit: Option<&'a Edit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<&'a MetadataPatch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<&'a Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_quantity: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_product_quantity: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    list: Option<&'a ListName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<LineId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    movement: Option<&'a Move>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    add_ons: &'a [Change],
}

impl<'a> Meaning<'a> {
    fn of(op: &'a str, name: Option<&'a LineName>, quantity: u32) -> Self {
        Self {
            op,
            product_id: name.map(|name| &name.product_id),
            attributes: name.and_then(|name| name.attributes.as_ref()),
            quantity,
            ..Self::default()
        }
    }
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let name = self.line.name();
        let mut meaning = match &self.op {
            Op::Set(quantity) => Meaning::of("set", name, *quantity),
            Op::Add(quantity) => Meaning::of("add", name, *quantity),
            Op::Subtract(quantity) => Meaning::of("subtract", name, *quantity),
            Op::Edit(edit) => Meaning { edit: Some(edit), ..Meaning::of("edit", name, 0) },
            Op::Move(movement) => Meaning { movement: Some(movement), ..Meaning::of("move", name, 0) },
        };
        meaning.line_id = self.line.id();
        meaning.patch = Some(&self.metadata).filter(|patch| !patch.is_empty());
        meaning.max_quantity = self.max_quantity;
        meaning.max_product_quantity = self.max_product_quantity;
        meaning.list = self.home.list.as_ref();
        meaning.parent = self.home.parent;
        meaning.add_ons = &self.add_ons;
        meaning.serialize(json)
    }
}

impl Serialize for Item {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let mut meaning = Meaning::of("set", Some(&self.name), self.quantity);
        meaning.line_id = self.line_id;
        meaning.parent = self.parent;
        meaning.metadata = self.metadata.as_ref();
        meaning.serialize(json)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::examples::name;

    #[test]
    fn a_plain_change_means_what_stored_keys_were_bound_to() {
        let stored = r#"{"op":"set","product_id":"teapot","attributes":null,"quantity":2}"#;
        let change = Change::new(LineRef::Name(name("teapot")), Op::Set(2));
        let item = Item { name: name("teapot"), line_id: None, parent: None, quantity: 2, metadata: None };
        assert_eq!(serde_json::to_string(&change).unwrap(), stored);
        assert_eq!(serde_json::to_string(&item).unwrap(), stored);
    }
}
