//! The OpenAPI document says what the routes do.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::Shop;

/// HTTP's own, which OpenAPI leaves out.
const FRAMING: [&str; 4] = ["content-length", "content-type", "date", "transfer-encoding"];

fn operations(document: &Value) -> Vec<(String, &Value)> {
    let mut operations = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            operations.push((format!("{} {path}", method.to_uppercase()), operation));
        }
    }
    operations
}

fn example_body(document: &Value, operation: &Value) -> String {
    let Some(schema) = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].as_str() else {
        return String::new();
    };
    document.pointer(&schema[1..]).unwrap()["examples"][0].to_string()
}

#[tokio::test]
async fn every_example_works_and_every_status_and_header_is_documented() {
    let shop = Shop::open(&["--history=7d"]).await;
    let document = shop.send("GET /openapi.json").await.body;
    let mut headers_seen = HashSet::new();
    for (user, (route, operation)) in operations(&document).into_iter().enumerate() {
        let user = user.to_string();
        let line_id = shop.set(&user, "teapot", 1).await.line_id(0);
        let checkout_id = shop.check_out(&user).await.checkout_id();
        let line = route.replace("{user_id}", &user).replace("{product_id}", "teapot").replace("{name}", "saved");
        let line = line.replace("{line_id}", &line_id).replace("{checkout_id}", &checkout_id);

        let callers = [
            shop.keyed("k"),
            shop.keyed("k").minimal(),
            shop.if_match(1),
            shop.with("if-none-match", "*"),
            shop.with("authorization", ""),
        ];
        for (attempt, caller) in callers.iter().enumerate() {
            let reply = caller.send_text(&line, example_body(&document, operation)).await;
            assert!(attempt > 0 || reply.succeeded(), "{route}: {}", reply.body);
            let documented = operation["responses"][reply.status.to_string()]["headers"].as_object();
            let documented = documented.unwrap_or_else(|| panic!("{route} answers {}", reply.status));
            for header in reply.headers.keys().map(|name| name.as_str()).filter(|name| !FRAMING.contains(name)) {
                let is_named = documented.keys().any(|name| name.eq_ignore_ascii_case(header));
                assert!(is_named, "{route} answers {} with {header}", reply.status);
                headers_seen.insert(header.to_owned());
            }
        }
    }
    assert!(headers_seen.len() >= 7, "{headers_seen:?}");
}

#[tokio::test]
async fn no_route_ignores_a_body() {
    let shop = Shop::open(&[]).await;
    let before = shop.set("user_id", "product_id", 2).await;
    let document = shop.send("GET /openapi.json").await.body;
    for (route, operation) in operations(&document) {
        let line = route.replace(['{', '}'], "");
        shop.send_text(&line, json!({"product": "mug"}).to_string()).await.problem(422, "invalid_request");
        if operation.get("requestBody").is_none() {
            for body in ["[]".into(), "null".into(), "product_id=mug".into(), "x".repeat(2000)] {
                assert!(
                    shop.send_text(&line, body).await.problem(422, "invalid_request").starts_with("body"),
                    "{route}"
                );
            }
        }
    }
    assert_eq!(shop.cart("user_id").await.body, before.body);

    let form = shop.with("content-type", "application/x-www-form-urlencoded");
    assert_eq!(form.send_text("POST /v1/carts/user_id/checkout", "{}").await.status, 201);
    assert_eq!(form.send_text("DELETE /v1/carts/user_id", " {\n} ").await.lines(), "");
}

/// Generators name their functions by operation, and make a field with a default required.
#[tokio::test]
async fn the_document_suits_client_generators() {
    let shop = Shop::open(&[]).await;
    let document = shop.send("GET /openapi.json").await.body;
    let operations = operations(&document);
    let names: HashSet<_> = operations.iter().map(|(_, operation)| operation["operationId"].as_str()).collect();
    assert_eq!(names.len(), operations.len());
    for (name, schema) in document["components"]["schemas"].as_object().unwrap() {
        let mut fields = schema["properties"].as_object().into_iter().flat_map(|fields| fields.values());
        assert!(fields.all(|field| field.get("default").is_none()), "{name}");
    }
    let metrics = shop.with("accept", "text/plain").send("GET /metrics").await;
    assert!(
        document["paths"]["/metrics"]["get"]["responses"]["200"]["content"][metrics.header("content-type")].is_object()
    );
    assert!(metrics.header("content-type").starts_with("text/plain"));

    let text = document.to_string();
    for reference in text.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
}
