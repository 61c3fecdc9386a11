//! The storefront's routes.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpResponse, HttpResponseBuilder};
use serde::Serialize;
use utoipa::ToSchema;

use super::bodies::{AddItem, EditLine, Merge, MoveLine, Patch, Replace, SetQuantity};
use super::json::Valid;
use super::problem::Problem;
use super::reply::{self, versioned};
use super::request::Request;
use crate::cart::{Change, Command, Item, Line, LineName, LineRef, ListName, Op, ProductId, UserId, Version, Write};
use crate::service::{Carts, Error};

type Reply = Result<HttpResponse, Problem>;

#[derive(Serialize, ToSchema)]
pub struct Quantity {
    product_id: ProductId,
    /// 0 if there is no such line.
    #[schema(example = 2)]
    quantity: u64,
}

#[derive(Serialize, ToSchema)]
pub struct List<'a> {
    name: &'a ListName,
    /// The cart's, which rises with a change to any of its lists too.
    #[schema(value_type = u64, example = 1798894800123456_u64)]
    version: Version,
    items: Vec<&'a Line>,
}

pub async fn get_cart(carts: Data<Carts>, request: Request) -> Reply {
    let cached = carts.read(&request.user()?).await?;
    Ok(unless_known(&request, cached.cart.version, |response| reply::with_cart(response, cached.json())))
}

pub async fn get_quantity(carts: Data<Carts>, request: Request) -> Reply {
    let user = request.user()?;
    let product_id = request.id("product_id")?;
    let cart = &carts.read(&user).await?.cart;
    let quantity = cart.quantity_of(&product_id).into();
    Ok(unless_known(&request, cart.version, |mut response| response.json(Quantity { product_id, quantity })))
}

pub async fn get_list(carts: Data<Carts>, request: Request) -> Reply {
    let user = request.user()?;
    let name = request.id("name")?;
    let cart = &carts.read(&user).await?.cart;
    let list = || List { name: &name, version: cart.version, items: cart.lists.lines_of(&name).collect() };
    Ok(unless_known(&request, cart.version, |mut response| response.json(list())))
}

/// 304 for a caller who has this version.
fn unless_known(
    request: &Request,
    version: Version,
    with_body: impl FnOnce(HttpResponseBuilder) -> HttpResponse,
) -> HttpResponse {
    if request.already_has(version) {
        return versioned(StatusCode::NOT_MODIFIED, version).finish();
    }
    with_body(versioned(StatusCode::OK, version))
}

pub async fn set_quantity(carts: Data<Carts>, request: Request, Valid(body, _room): Valid<SetQuantity>) -> Reply {
    let user = request.user()?;
    let command = Command::changes(vec![body.into_change(request.id("product_id")?)?]);
    Ok(write(&carts, &request, &user, "set", command).await?)
}

pub async fn add_item(carts: Data<Carts>, request: Request, Valid(body, _room): Valid<AddItem>) -> Reply {
    let command = Command::changes(vec![body.into()]);
    Ok(write(&carts, &request, &request.user()?, "add", command).await?)
}

pub async fn edit_line(carts: Data<Carts>, request: Request, Valid(body, _room): Valid<EditLine>) -> Reply {
    let user = request.user()?;
    let command = Command::changes(vec![body.into_change(request.line_id()?)?]);
    Ok(write(&carts, &request, &user, "edit", command).await?)
}

pub async fn move_line(carts: Data<Carts>, request: Request, Valid(body, _room): Valid<MoveLine>) -> Reply {
    let user = request.user()?;
    let command = Command::changes(vec![body.into_change(request.line_id()?)]);
    Ok(write(&carts, &request, &user, "move", command).await?)
}

pub async fn remove_item(carts: Data<Carts>, request: Request) -> Reply {
    let user = request.user()?;
    let line = LineRef::Name(LineName { product_id: request.id("product_id")?, attributes: None });
    Ok(write(&carts, &request, &user, "remove", removing(line)).await?)
}

pub async fn remove_line(carts: Data<Carts>, request: Request) -> Reply {
    let user = request.user()?;
    let line = LineRef::Id(request.line_id()?);
    Ok(write(&carts, &request, &user, "remove", removing(line)).await?)
}

fn removing(line: LineRef) -> Command {
    Command::changes(vec![Change::new(line, Op::Set(0))])
}

pub async fn patch_cart(carts: Data<Carts>, request: Request, Valid(body, _room): Valid<Patch>) -> Reply {
    let changes = body.changes.unwrap_or_default().into_iter().map(Change::from).collect();
    let command = Command::Change { changes, metadata: body.metadata };
    let written = write(&carts, &request, &request.user()?, "patch", command).await;
    written.map_err(|error| Problem::in_list("changes", error))
}

pub async fn replace_cart(carts: Data<Carts>, mut request: Request, Valid(body, _room): Valid<Replace>) -> Reply {
    let user = request.user()?;
    if body.user_id.is_some_and(|given| given != user) {
        return Err(Problem::invalid("user_id", "must be the user in the path"));
    }
    if let Some(version) = body.version {
        request.precondition.require(version as Version);
    }
    let items = body.items.into_iter().map(Item::from).collect();
    let command = Command::Replace { items, metadata: body.metadata };
    write(&carts, &request, &user, "replace", command).await.map_err(|error| Problem::in_list("items", error))
}

pub async fn empty_cart(carts: Data<Carts>, request: Request) -> Reply {
    Ok(write(&carts, &request, &request.user()?, "empty", Command::Empty).await?)
}

pub async fn empty_list(carts: Data<Carts>, request: Request) -> Reply {
    let user = request.user()?;
    let command = Command::EmptyList(request.id("name")?);
    Ok(write(&carts, &request, &user, "empty_list", command).await?)
}

pub async fn merge_cart(carts: Data<Carts>, request: Request, Valid(body, _room): Valid<Merge>) -> Reply {
    let strategy = body.strategy.unwrap_or_default();
    let conditions = request.conditions(&("merge", &body.from, strategy));
    let outcome = carts.merge(&request.user()?, &body.from, strategy, conditions).await?;
    Ok(reply::written(&outcome, request.minimal))
}

pub async fn sync_cart(carts: Data<Carts>, request: Request) -> Reply {
    let outcome = carts.sync(&request.user()?, request.conditions(&"sync")).await?;
    Ok(reply::written(&outcome, request.minimal))
}

/// `action` is part of what stored idempotency keys were bound to, so the names are fixed.
async fn write(
    carts: &Carts,
    request: &Request,
    user: &UserId,
    action: &str,
    command: Command,
) -> Result<HttpResponse, Error> {
    let conditions = match &command {
        Command::Change { changes, metadata } if metadata.is_empty() => request.conditions(&(action, changes)),
        Command::Change { changes, metadata } => request.conditions(&(action, changes, metadata)),
        Command::Replace { items, metadata: None } => request.conditions(&(action, items)),
        Command::Replace { items, metadata } => request.conditions(&(action, items, metadata)),
        Command::EmptyList(list) => request.conditions(&(action, list)),
        _ => request.conditions(&(action, Vec::<Change>::new())),
    };
    let outcome = carts.write(user, Write { command, conditions }).await?;
    Ok(reply::written(&outcome, request.minimal))
}
