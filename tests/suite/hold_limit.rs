//! A merge cannot take a cart past its limit of holds.

use futures_util::future::join_all;

use crate::support::{Api, Shop};

/// Returns the checkouts' ids.
async fn hold_many(api: &Api, user: &str, count: usize) -> Vec<String> {
    let mut holds = Vec::new();
    for number in 0..count {
        let product = format!("{user}-{number}");
        api.add(user, &product, 1).await.ok();
        holds.push(api.hold(user, &product).await.checkout_id());
    }
    holds
}

#[tokio::test]
async fn of_three_guests_with_ten_holds_each_two_are_merged() {
    let shop = Shop::open(&[]).await;
    let other = shop.another_instance(&[]).await;
    let guests = ["a", "b", "c"];
    let holds = join_all(guests.map(|guest| hold_many(&shop, guest, 10))).await;
    let instances = [&shop.instance, &other, &other];

    let merges = join_all(guests.iter().zip(instances).map(|(guest, api)| api.merge("ada", guest, "sum"))).await;

    let refused = merges.iter().position(|merge| !merge.succeeded()).expect("one is refused");
    merges[refused].problem(409, "too_many_holds");
    assert_eq!(shop.db.count("cartback_checkouts WHERE merged_into = 'ada'").await, 20);
    assert_eq!(shop.cart("ada").await.pairs().len(), 20);
    assert_eq!(shop.cart(guests[refused]).await.pairs().len(), 10);

    for hold in &holds[refused] {
        assert_eq!(shop.cancel(hold).await.state(), "cancelled");
    }
    assert_eq!(shop.merge("ada", guests[refused], "sum").await.pairs().len(), 30);
}
