//! What a release stored must open in every later one. Add fixtures for a new format; never edit these.

mod migrations;
mod release_0_1;
mod release_0_2;
mod releases;

use serde_json::json;

use crate::support::{Api, Reply};

/// The keyed requests that made the carts of `stored`, `dirty` and their like.
async fn repeat_keyed_requests(api: &Api, user: &str) -> [Reply; 6] {
    let items = json!([{"product_id": "tea", "quantity": 1}, {"product_id": "gone", "quantity": 1}]);
    let mug = json!({"product_id": "mug", "quantity": 1, "attributes": {"engraving": "Zoë \"A\"", "size": "L"}});
    let changes =
        json!([{"op": "add", "product_id": "tea", "quantity": 4}, {"op": "subtract", "product_id": "teapot"}]);
    [
        api.keyed("replace").replace(user, json!({"items": items})).await,
        api.keyed("set").set(user, "teapot", 2).await,
        api.keyed("add").add_item(user, mug).await,
        api.keyed("patch").patch(user, changes).await,
        api.keyed("remove").remove(user, "gone").await,
        api.keyed("merge").merge(user, &format!("guest-of-{user}"), "sum").await,
    ]
}

/// Oldest first.
async fn states_of_checkouts(api: &Api, user: &str) -> Vec<String> {
    let mut states = Vec::new();
    for id in api.checkout_ids(user, 10).await.iter().rev() {
        states.push(api.checkout(user, id).await.state());
    }
    states
}
