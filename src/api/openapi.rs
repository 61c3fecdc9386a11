//! Builds the OpenAPI document from the route table and the types that handlers take and return.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::Schema;
use utoipa::{IntoParams, ToSchema};

use super::problem::{Code, Problem};
use super::routes::{Endpoint, endpoints};
use crate::cart::{Cart, CheckoutId, ProductId, UserId};

#[derive(Default)]
pub struct Operation {
    json: Value,
    parameters: Vec<Value>,
    errors: Vec<Code>,
    schemas: Vec<(String, RefOr<Schema>)>,
}

impl Operation {
    pub fn about(&mut self, summary: &str, description: &str) -> &mut Self {
        self.json["summary"] = summary.into();
        self.json["description"] = description.into();
        self
    }

    pub fn takes<Body: ToSchema>(&mut self) -> &mut Self {
        self.json["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": self.schema::<Body>()}}});
        self.fails(&[Code::BodyTooLarge, Code::UnsupportedMediaType])
    }

    pub fn query<Query: IntoParams>(&mut self) -> &mut Self {
        self.parameters.extend(Query::into_params(|| None).iter().map(|parameter| json!(parameter)));
        self
    }

    pub fn returns<Body: ToSchema>(&mut self, status: u16, description: &str) -> &mut Self {
        let content = json!({"application/json": {"schema": self.schema::<Body>()}});
        *self.response(status) = json!({"description": description, "content": content});
        self
    }

    pub fn returns_text(&mut self, media_type: &str, description: &str) -> &mut Self {
        *self.response(200) =
            json!({"description": description, "content": {media_type: {"schema": {"type": "string"}}}});
        self
    }

    pub fn returns_nothing(&mut self, status: u16, description: &str) -> &mut Self {
        *self.response(status) = json!({"description": description});
        self
    }

    pub fn with_header(&mut self, status: u16, name: &str, description: &str) -> &mut Self {
        self.response(status)["headers"][name] = json!({"description": description, "schema": {"type": "string"}});
        self
    }

    pub fn fails(&mut self, codes: &[Code]) -> &mut Self {
        self.errors.extend(codes);
        self
    }

    pub fn reads<Body: ToSchema>(&mut self) -> &mut Self {
        self.header("If-None-Match", "An ETag. Answers 304 if the cart is still at that version.")
            .returns::<Body>(200, "As it is now")
            .returns_nothing(304, "Unchanged")
            .with_etag(200)
            .with_etag(304)
    }

    pub fn conditional(&mut self) -> &mut Self {
        self.header(
            "If-Match",
            "An ETag. Answers 412 unless the cart is at that version; `\"0\"` is a cart never seen.",
        )
        .header(
            "Idempotency-Key",
            "1 to 255 bytes. A repeat changes nothing, and is marked `Idempotent-Replayed: true`.",
        )
        .fails(&[Code::VersionMismatch, Code::IdempotencyKeyReused])
    }

    pub fn writes_cart(&mut self) -> &mut Self {
        self.conditional()
            .header("Prefer", "`return=minimal` answers 204 in place of the cart.")
            .returns::<Cart>(200, "The whole cart")
            .returns_nothing(204, "Done, under `Prefer: return=minimal`");
        for status in [200, 204] {
            self.with_etag(status).with_header(status, "Idempotent-Replayed", "`true` if the key had been seen");
        }
        self
    }

    fn with_etag(&mut self, status: u16) -> &mut Self {
        self.with_header(status, "ETag", "The cart's version, quoted")
    }

    fn header(&mut self, name: &str, description: &str) -> &mut Self {
        self.parameters
            .push(json!({"name": name, "in": "header", "description": description, "schema": {"type": "string"}}));
        self
    }

    fn path_id<Id: ToSchema>(&mut self, path: &str, name: &str) {
        if path.contains(name) {
            self.parameters.push(json!({"name": name, "in": "path", "required": true, "schema": Id::schema()}));
            self.errors.push(Code::NotFound);
        }
    }

    fn response(&mut self, status: u16) -> &mut Value {
        &mut self.json["responses"][status.to_string()]
    }

    fn schema<T: ToSchema>(&mut self) -> Value {
        self.schemas.push((T::name().into(), T::schema()));
        T::schemas(&mut self.schemas);
        json!({"$ref": format!("#/components/schemas/{}", T::name())})
    }

    fn of(endpoint: &Endpoint) -> Self {
        let mut operation = Self::default();
        operation.path_id::<UserId>(endpoint.path, "user_id");
        operation.path_id::<ProductId>(endpoint.path, "product_id");
        operation.path_id::<CheckoutId>(endpoint.path, "checkout_id");
        (endpoint.describe)(&mut operation);
        if !operation.parameters.is_empty() {
            operation.fails(&[Code::MalformedRequest, Code::InvalidRequest]);
        }
        if endpoint.role.is_some() {
            operation.json["security"] = json!([{"key": []}]);
            operation.fails(&[Code::Unauthenticated, Code::Forbidden, Code::Unavailable]);
        }
        for code in std::mem::take(&mut operation.errors) {
            operation.add_error(code);
        }
        operation.json["operationId"] = endpoint.name.into();
        operation.json["tags"] = json!([endpoint.role.map_or("probes", |role| role.name())]);
        operation.json["parameters"] = std::mem::take(&mut operation.parameters).into();
        operation
    }

    fn add_error(&mut self, code: Code) {
        let ((status, title), schema) = (code.status_and_title(), self.schema::<Problem>());
        let name = json!(code).as_str().unwrap_or_default().to_owned();
        let response = self.response(status);
        let before = response["description"].as_str().unwrap_or_default();
        response["description"] = format!("{before}- `{name}`: {title}\n").into();
        let content = &mut response["content"]["application/problem+json"];
        content["schema"] = schema;
        content["examples"][name] = json!({"value": Problem::new(code, title)});
        match code {
            Code::VersionMismatch => self.with_etag(status),
            Code::Unavailable => self.with_header(status, "Retry-After", "Seconds to wait"),
            _ => self,
        };
    }
}

pub fn document() -> Value {
    let (mut paths, mut schemas) = (json!({}), BTreeMap::new());
    for endpoint in endpoints() {
        let operation = Operation::of(&endpoint);
        paths[endpoint.path][endpoint.method.to_lowercase()] = operation.json;
        schemas.extend(operation.schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "cartback",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Shopping carts that lose no acknowledged write. Routes are grouped by the role \
                their key needs; admin includes checkout, and checkout includes storefront. \
                Under `cartback dev`, press Authorize and enter `dev`.",
            "license": {"name": "MIT", "identifier": "MIT"},
        },
        "tags": [{"name": "storefront"}, {"name": "checkout"}, {"name": "admin"}, {"name": "probes"}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    })
}
