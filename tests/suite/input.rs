//! Bad input gets a clear error and changes nothing; ordinary variations just work.

use serde_json::{Value, json};

use crate::support::{KEY, Shop};

const SET: &str = "PUT /v1/carts/ada/items/teapot";
const ADD: &str = "POST /v1/carts/ada/items";
const CHECK_OUT: &str = "POST /v1/carts/ada/checkout";
const PATCH: &str = "PATCH /v1/carts/ada";

#[tokio::test]
async fn a_bad_quantity_is_named_on_every_route() {
    let shop = Shop::open(&[]).await;
    let before = shop.set("ada", "teapot", 1).await;
    for quantity in ["-1", "1.5", "\"two\"", "\"\"", "\"-1\"", "true", "[1]", "1000001", "4294967297", "1e999"] {
        let line = format!(r#""product_id": "teapot", "quantity": {quantity}"#);
        for (route, body, field) in [
            (SET, format!(r#"{{"quantity": {quantity}}}"#), "quantity:"),
            (ADD, format!("{{{line}}}"), "quantity:"),
            (PATCH, format!(r#"{{"changes": [{{"op": "set", {line}}}]}}"#), "changes[0].quantity:"),
            ("PUT /v1/carts/ada", format!(r#"{{"items": [{{{line}}}]}}"#), "items[0].quantity:"),
        ] {
            let detail = shop.send_text(route, body).await.problem(422, "invalid_request");
            assert!(detail.starts_with(field), "{route} with {quantity}: {detail}");
        }
    }
    assert_eq!(shop.cart("ada").await.body, before.body);
}

#[tokio::test]
async fn a_bad_body_names_its_field_and_rule() {
    let shop = Shop::open(&[]).await;
    for (route, body, expected) in [
        (SET, "{}", "missing field `quantity`"),
        (SET, "[2]", "expected an object"),
        (SET, r#"{"quantity": 1, "quantity": 2}"#, "duplicate field `quantity`"),
        (SET, r#"{"quantity": 1, "price": 2}"#, "unknown field `price`"),
        (ADD, r#"{"product_id": "a", "quantity": 0}"#, "quantity: must be 1 or more"),
        (ADD, r#"{"product_id": 1.5}"#, "product_id: must be a string or an integer"),
        (ADD, r#"{"product_id": "a\n"}"#, "product_id: must not contain control"),
        (ADD, r#"{"product_id": "\u00a0a"}"#, "product_id: must not start or end with white space"),
        (ADD, r#"{"product_id": ".."}"#, "product_id: must not be"),
        (ADD, r#"{"product_id": ""}"#, "product_id: must be 1 to 128 bytes"),
        (ADD, r#"{"product_id": "a", "attributes": {"size": {}}}"#, "attributes.size: must be a string, a number"),
        (ADD, r#"{"product_id": "a", "attributes": ["M"]}"#, "attributes: must be an object"),
        (ADD, r#"{"product_id": "a", "metadata": "note"}"#, "metadata: must be an object"),
        (ADD, r#"{"product_id": "a", "max_quantity": -1}"#, "max_quantity: must be 0 to"),
        (SET, r#"{"quantity": null}"#, "quantity: must be a whole number"),
        (PATCH, r#"{"changes": [{"op": "add"}]}"#, "changes[0].product_id: is needed"),
        (PATCH, r#"{"changes": [{"op": "add", "line_id": "l1", "attributes": {"a": 1}}]}"#, "use `edit`"),
        (CHECK_OUT, r#"{"items": []}"#, "items: must name 1 to"),
        (CHECK_OUT, r#"{"items": [{"quantity": 1}]}"#, "items[0].product_id: is needed"),
        (CHECK_OUT, r#"{"items": [{"product_id": "a", "quantity": 0}]}"#, "items[0].quantity: must be 1 or more"),
        (CHECK_OUT, r#"{"items": [{"product_id": "a", "metadata": {"a": 1}}]}"#, "items[0].metadata: is read-only"),
        (CHECK_OUT, r#"{"hold_for": 30}"#, "hold_for: must be a duration"),
        ("POST /v1/checkouts/c/complete", r#"{"order_id": 1, "paid": "maybe"}"#, "paid: must be true or false"),
        (ADD, r#"{"product_id": "a", "attributes": {"a": "1", "a": "2"}}"#, "attributes: must not repeat"),
        (PATCH, r#"{"changes": [{"op": "double", "product_id": "a"}]}"#, "changes[0].op: unknown variant"),
        (PATCH, r#"{"changes": [{"op": "set", "product_id": "a"}]}"#, "changes[0].quantity: is needed"),
        (PATCH, r#"{"changes": [{"op": "remove", "product_id": "a", "quantity": 1}]}"#, "use `subtract`"),
        (PATCH, r#"{"changes": [["set", "a", 1]]}"#, "changes[0]: invalid type"),
        ("POST /v1/carts/ada/merge", r#"{"from": "g", "strategy": "min"}"#, "strategy: unknown variant"),
    ] {
        let detail = shop.send_text(route, body).await.problem(422, "invalid_request");
        assert!(detail.contains(expected), "{body}: {detail}");
    }
    for body in [&b""[..], b"{", b"{\"quantity\": \"x\"", b"{\"quantity\": 1} {}", b"{\"\xff\": 1}"] {
        shop.send_text(SET, body).await.problem(400, "malformed_request");
    }
    assert_eq!(shop.cart("ada").await.version(), 0);
}

#[tokio::test]
async fn ordinary_variations_work_like_the_clean_form() {
    let shop = Shop::open(&[]).await;
    for body in ["\u{feff}{\"quantity\":2}", " {\r\n\t\"quantity\" : 2.0\r\n}\r\n", "{\"quantity\": 2e0}"] {
        assert_eq!(shop.send_text(SET, body).await.lines(), "teapot=2");
    }
    for (header, value) in [
        ("content-type", "Application/JSON; charset=UTF-8"),
        ("content-type", "application/merge-patch+json"),
        ("authorization", &format!("bearer  {KEY}")),
    ] {
        shop.with(header, value).set("ada", "teapot", 2).await.ok();
    }
    assert_eq!(shop.send("GET /v1/carts/%61da?_=1").await.lines(), "teapot=2");
    shop.send("HEAD /v1/carts/ada").await.ok();
}

#[tokio::test]
async fn forms_and_php_work_like_the_clean_form() {
    let shop = Shop::open(&[]).await;
    for (user, (given, clean)) in [
        (json!({"quantity": "2"}), json!({"quantity": 2})),
        (json!({"quantity": null, "attributes": null, "metadata": null, "max_quantity": null}), json!({})),
        (json!({"attributes": [], "metadata": []}), json!({})),
        (json!({"attributes": {"226": 15}}), json!({"attributes": {"226": "15"}})),
        (json!({"attributes": {"wrap": true}}), json!({"attributes": {"wrap": "true"}})),
        (json!({"attributes": {"note": null}}), json!({})),
        (json!({"attributes": {"extras": [68, "70"]}}), json!({"attributes": {"extras": ["68", "70"]}})),
    ]
    .into_iter()
    .enumerate()
    {
        let user = user.to_string();
        let add = async |mut item: Value| {
            item["product_id"] = "shirt".into();
            shop.keyed("k").add_item(&user, item).await.ok()
        };
        let added = add(given.clone()).await;
        assert_eq!(added.body["items"][0]["attributes"], clean["attributes"], "{given}");
        assert!(add(clean).await.replayed(), "{given}");
        shop.assert_lasting(&user, &added.lines()).await;
    }

    let version = shop.on_cart("PUT", "ada", "/items/tea", json!({"quantity": "2", "attributes": []})).await.version();
    let cart = json!({"version": version.to_string(), "items": [{"product_id": 7, "quantity": "3"}]});
    assert_eq!(shop.replace("ada", cart.clone()).await.lines(), "7=3");
    shop.replace("ada", cart).await.problem(412, "version_mismatch");
    let checkout = json!({"items": [{"product_id": "7", "quantity": "1"}], "metadata": [], "hold_for": null});
    let id = shop.check_out_with("ada", checkout).await.checkout_id();
    shop.cancel(&id).await.ok();
    let paid = shop.send_text(&format!("POST /v1/checkouts/{id}/complete"), r#"{"order_id": 1, "paid": "1"}"#).await;
    assert_eq!(paid.state(), "completed late");
}

#[tokio::test]
async fn a_missing_id_is_never_taken_for_another_route() {
    let shop = Shop::open(&[]).await;
    shop.set("ada", "teapot", 2).await.ok();
    for route in
        ["DELETE /v1/carts/ada/items/", "DELETE /v1/carts//ada", "DELETE /v1/carts/", "DELETE /v1/admin/users/"]
    {
        assert!([404, 405].contains(&shop.send(route).await.status), "{route}");
    }
    assert_eq!(shop.cart("ada").await.lines(), "teapot=2");
}

#[tokio::test]
async fn every_error_is_a_problem() {
    let shop = Shop::open(&[]).await;
    shop.send("GET /v1/baskets").await.problem(404, "not_found");
    let refused = shop.send("POST /v1/carts/ada").await;
    refused.problem(405, "method_not_allowed");
    assert_eq!(refused.header("allow"), "GET, HEAD, PATCH, PUT, DELETE");
    shop.with("content-type", "text/plain").set("ada", "teapot", 1).await.problem(415, "unsupported_media_type");
    shop.with("content-encoding", "gzip").set("ada", "teapot", 1).await.problem(415, "unsupported_media_type");
    for (route, field) in [
        ("GET /v1/carts/%ff", "user_id"),
        ("GET /v1/carts/a%00", "user_id"),
        ("GET /v1/carts/a/items/%20b", "product_id"),
        ("GET /v1/admin/carts?idle_for=soon", "idle_for"),
        ("GET /v1/admin/carts?cursor=zz", "cursor"),
        ("GET /v1/admin/carts?limit=x", "limit"),
        ("GET /v1/admin/carts?idle_at_most=1h", "idle_at_most"),
        ("GET /v1/admin/carts?product_id=%00", "product_id"),
        ("GET /v1/admin/carts?include=prices", "include"),
        ("GET /v1/carts/a/checkouts?cursor=zz", "cursor"),
        ("GET /v1/checkouts/%ff", "checkout_id"),
        ("DELETE /v1/admin/users/%ff", "user_id"),
    ] {
        assert!(shop.send(route).await.problem(422, "invalid_request").starts_with(field), "{route}");
    }
}

#[tokio::test]
async fn roles_nest_and_guard_every_v1_route() {
    let keys = [("storefront", "storefront-key-1234"), ("checkout", "checkout-key-123456"), ("admin", KEY)];
    let shop = Shop::open(&[
        "--storefront-keys=another-key-1234567, storefront-key-1234",
        "--checkout-keys=checkout-key-123456",
        "--read-keys=the-read-key-123456",
    ])
    .await;
    let document = shop.with("authorization", "").send("GET /openapi.json").await.body;
    let mut guarded = 0;
    for (path, operations) in document["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let route = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            let Some(needed) = keys.iter().position(|(role, _)| operation["tags"] == json!([role])) else {
                assert!(!path.starts_with("/v1"));
                shop.with("authorization", "").send(&route).await.ok();
                continue;
            };
            let is_for_admins = path.contains("/admin") || path.ends_with("/history");
            assert_eq!(needed, if is_for_admins { 2 } else { path.contains("/checkout").into() }, "{route}");
            for wrong in ["", "Bearer", "Basic abc", &format!("Bearer {KEY}x"), &format!("Bearer {}", &KEY[..20])] {
                let refused = shop.with("authorization", wrong).send(&route).await;
                refused.problem(401, "unauthenticated");
                assert_eq!(refused.header("www-authenticate"), "Bearer");
            }
            for (held, (_, key)) in keys.iter().enumerate() {
                let status = shop.with("authorization", format!("Bearer {key}")).send(&route).await.status;
                assert_eq!((status == 403, status == 401), (held < needed, false), "{route}");
            }
            let status = shop.with("authorization", "Bearer the-read-key-123456").send(&route).await.status;
            assert_eq!((status == 403, status == 401), (method != "get", false), "{route} with a read key");
            guarded += 1;
        }
    }
    assert_eq!(guarded, 31);
}
