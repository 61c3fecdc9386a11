//! `/openapi.json`, and a page that shows it with no network but this server.

use std::sync::{Arc, LazyLock};

use actix_web::HttpResponse;
use actix_web::web::{self, ServiceConfig};

use super::openapi;

static DOCUMENT: LazyLock<String> = LazyLock::new(|| openapi::document().to_string());

const PAGE: &str = r##"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>cartback API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/docs/swagger-ui.css">
<div id="api"></div>
<script src="/docs/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({ url: "/openapi.json", dom_id: "#api", validatorUrl: null, tryItOutEnabled: true })</script>
"##;

pub fn mount(config: &mut ServiceConfig) {
    let document = || async { HttpResponse::Ok().content_type("application/json").body(DOCUMENT.as_str()) };
    let page = || async { HttpResponse::Ok().content_type("text/html; charset=utf-8").body(PAGE) };
    config.route("/openapi.json", web::get().to(document));
    config.route("/docs", web::get().to(page)).route("/docs/", web::get().to(page));
    for name in ["swagger-ui.css", "swagger-ui-bundle.js"] {
        config.route(&format!("/docs/{name}"), web::get().to(move || async move { asset(name) }));
    }
}

fn asset(name: &str) -> HttpResponse {
    let file = utoipa_swagger_ui::serve(name, Arc::default()).ok().flatten().expect("it is built into the binary");
    HttpResponse::Ok().content_type(file.content_type).body(file.bytes.into_owned())
}
