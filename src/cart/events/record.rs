//! Which events a write leaves. What changed comes from the cart's two states, and the cause from the command.

use super::{Carried, CarriedEvents, Details, Event, EventCause, EventType, MergedGuest};
use crate::cart::{Cart, Command, Decision, Effect, Stamp, Write};

impl Command {
    fn cause(&self) -> EventCause {
        match self {
            Self::Change { .. } | Self::Replace { .. } | Self::Empty | Self::EmptyList(_) => EventCause::Request,
            Self::RehearseMerge(_) | Self::Freeze { .. } | Self::Absorb { .. } | Self::Settle { .. } => {
                EventCause::Merge
            }
            Self::Decide { .. } => EventCause::Order,
            Self::ReplaceProducts { .. } => EventCause::Product,
            Self::Import { .. } => EventCause::Import,
            Self::Erase { .. } => EventCause::Erase,
            Self::Purge { .. } => EventCause::Purge,
        }
    }

    /// Whether it has to wait while its cart is full of events. The others go to the tables at once, or finish a merge
    /// whose first steps have waited.
    pub fn needs_room_for_events(&self) -> bool {
        !matches!(
            self,
            Self::Decide { .. } | Self::Erase { .. } | Self::Purge { .. } | Self::Absorb { .. } | Self::Settle { .. }
        )
    }
}

impl CarriedEvents {
    /// What a cart carries after a write that took it from `before` to `after`. The tables have the events up to
    /// `stored`. Without `keeps_history` it adds none, and passes on those of other instances.
    pub fn after_write(
        [before, after]: [&Cart; 2],
        write: &Write,
        effect: Effect,
        stored: Stamp,
        keeps_history: bool,
    ) -> Self {
        let records = keeps_history && effect == Effect::Applied;
        let new = if records { left_by(write, before, after) } else { Vec::new() };
        if let Command::Erase { .. } | Command::Purge { .. } = write.command {
            // The merges stay, since they lead to the guests' events.
            let merges = before.events.after(stored).filter(|entry| matches!(entry, Carried::Merge(_)));
            Self::default().continued(0, merges.chain(new))
        } else if new.is_empty() {
            before.events.clone()
        } else {
            before.events.continued(stored, new)
        }
    }
}

fn left_by<'a>(Write { command, conditions }: &'a Write, before: &Cart, after: &Cart) -> Vec<Carried<'a>> {
    let actor = conditions.actor.as_ref();
    let event = |kind, details: &Details| Carried::Event(Event::new(after, kind, command.cause(), actor, details));
    if let Command::Erase { .. } | Command::Purge { .. } = command {
        return vec![event(EventType::CartErased, &Details::default())];
    }

    let mut details = Details::between(before, after);
    if let Command::Decide { decision: Some(Decision::Order(order)), .. } = command {
        details.checkout_id = Some(&order.checkout_id);
        details.order_id = Some(&order.order_id);
    }
    // A guest who brought only checkouts leaves one too: it shows an erasure where the merged events end.
    let was_merged_away = matches!(command, Command::Settle { absorbed: true, .. });
    let mut new = Vec::with_capacity(2);
    if was_merged_away || !details.changes_nothing() {
        new.push(event(EventType::CartChanged, &details));
    }
    // Whichever flush stores an order's cart completes its checkout, so that event travels with the cart as well.
    if let Details { checkout_id: checkout_id @ Some(_), order_id, .. } = details {
        new.push(event(EventType::CheckoutCompleted, &Details { checkout_id, order_id, ..Details::default() }));
    }
    if let Command::Absorb { guest, .. } = command {
        new.push(Carried::Merge(MergedGuest {
            stamp: after.stamp,
            guest: guest.user_id.as_ref(),
            guest_stamp: guest.stamp,
        }));
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cart::examples::{add, apply, cart, order};
    use crate::cart::{Guest, Strategy};

    fn next(cart: &Cart, command: Command, keeps_history: bool) -> Cart {
        let write = Write::from(command);
        let (effect, after) = apply(cart, write.clone()).unwrap();
        let after = after.unwrap();
        Cart { events: CarriedEvents::after_write([cart, &after], &write, effect, 0, keeps_history), ..after }
    }

    fn spell(cart: &Cart) -> Vec<String> {
        let spell = |entry| match entry {
            Carried::Event(event) => format!("{} by {}", event.kind, event.cause),
            Carried::Merge(merge) => format!("guest at {}", merge.guest_stamp),
        };
        cart.events.after(0).map(spell).collect()
    }

    fn click() -> Command {
        Command::changes(vec![add("a", 1)])
    }

    #[test]
    fn a_write_without_history_or_without_a_visible_change_passes_the_events_on() {
        let clicked = next(&cart(""), click(), true);
        assert_eq!(spell(&clicked), ["cart.changed by request"]);
        assert_eq!(next(&clicked, click(), false).events, clicked.events);
        assert_eq!(next(&clicked, order(0, ""), true).events, clicked.events);
    }

    #[test]
    fn an_erasure_drops_the_events_and_keeps_the_way_to_the_guests() {
        let guest = Guest::of(&cart("tea=1"), Strategy::Sum);
        let absorb = Command::Absorb { merge_id: "00000000000000c3".into(), began: None, guest, decision: None };
        let merged = next(&cart(""), absorb, true);
        assert_eq!(spell(&merged), ["cart.changed by merge", "guest at 100"]);

        let erase = || Command::Erase { even_if_frozen: false };
        assert_eq!(spell(&next(&merged, erase(), true)), ["guest at 100", "cart.erased by erase"]);
        assert_eq!(spell(&next(&merged, erase(), false)), ["guest at 100"]);
    }
}
