//! What the OpenAPI document says about one route.

use serde_json::{Value, json};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::Schema;
use utoipa::{IntoParams, ToSchema};

use super::auth::Role;
use super::problem::{Code, Problem};
use crate::cart::{Cart, CheckoutId, LineId, ListName, ProductId, UserId};

pub type Schemas = Vec<(String, RefOr<Schema>)>;

#[derive(Default)]
pub struct Operation {
    json: Value,
    parameters: Vec<Value>,
    errors: Vec<Code>,
    schemas: Schemas,
}

impl Operation {
    pub fn at(path: &str) -> Self {
        let mut operation = Self::default();
        operation.path_id::<UserId>(path, "user_id");
        operation.path_id::<ProductId>(path, "product_id");
        operation.path_id::<LineId>(path, "line_id");
        operation.path_id::<ListName>(path, "name");
        operation.path_id::<CheckoutId>(path, "checkout_id");
        operation
    }

    pub fn takes_body(&self) -> bool {
        self.json.get("requestBody").is_some()
    }

    /// Adds what all routes of a role have in common. Returns the operation, and the schemas that it refers to.
    pub fn finish(mut self, role: Option<Role>) -> (Value, Schemas) {
        self.header("X-Request-Id", "Up to 128 bytes, for the log. It comes back in the reply.");
        self.fails(&[Code::MalformedRequest, Code::InvalidRequest]);
        if role.is_some() {
            self.json["security"] = json!([{"key": []}]);
            self.fails(&[Code::Unauthenticated, Code::Forbidden, Code::Unavailable]);
        }
        for code in std::mem::take(&mut self.errors) {
            self.add_error(code);
        }
        let statuses = self.json["responses"].as_object().into_iter().flat_map(|responses| responses.keys());
        let statuses: Vec<u16> = statuses.filter_map(|status| status.parse().ok()).collect();
        for status in statuses {
            self.with_header(status, "X-Request-Id", "The request's own, or a new one");
            self.with_header(status, "Connection", "`close` if the connection ends, as in a drain");
        }
        self.json["tags"] = json!([role.map_or("probes", Role::name)]);
        self.json["parameters"] = self.parameters.into();
        (self.json, self.schemas)
    }

    pub fn name(&mut self, name: &str) -> &mut Self {
        self.json["operationId"] = name.into();
        self
    }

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

    pub fn may_take<Body: ToSchema>(&mut self) -> &mut Self {
        self.takes::<Body>().json["requestBody"]["required"] = false.into();
        self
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

    pub fn returns_text(&mut self, media_types: [&str; 2], description: &str) -> &mut Self {
        self.returns_nothing(200, description);
        for media_type in media_types {
            self.response(200)["content"][media_type] = json!({"schema": {"type": "string"}});
        }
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
        for code in codes {
            if !self.errors.contains(code) {
                self.errors.push(*code);
            }
        }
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
            "An ETag. Answers 412 unless the cart is at that version; `\"0\"` is a cart never seen, `*` any other.",
        )
        .header("If-None-Match", "An ETag. Answers 412 if the cart is at that version; `*` is any cart ever written.")
        .header(
            "Idempotency-Key",
            "1 to 255 bytes. A repeat changes nothing, and is marked `Idempotent-Replayed: true`.",
        )
        .leaves_events()
        .fails(&[Code::VersionMismatch, Code::IdempotencyKeyReused])
    }

    pub fn leaves_events(&mut self) -> &mut Self {
        self.header("Cartback-Actor", "Who makes the request, in up to 128 bytes. Its events show it as `actor`.")
    }

    pub fn writes_cart(&mut self) -> &mut Self {
        self.conditional()
            .header("Prefer", "`return=minimal` answers 204 in place of the cart.")
            .returns::<Cart>(200, "The whole cart")
            .returns_nothing(204, "Done, under `Prefer: return=minimal`");
        for status in [200, 204] {
            self.with_etag(status).with_replayed(status);
        }
        self.with_header(204, "Preference-Applied", "`return=minimal`")
    }

    pub fn with_replayed(&mut self, status: u16) -> &mut Self {
        self.with_header(status, "Idempotent-Replayed", "`true` if the key had been seen")
    }

    pub fn with_retry_after(&mut self) -> &mut Self {
        self.with_header(503, "Retry-After", "Seconds to wait")
    }

    fn with_etag(&mut self, status: u16) -> &mut Self {
        self.with_header(status, "ETag", "The cart's version, quoted").with_header(
            status,
            "Cache-Control",
            "`private, no-cache`",
        )
    }

    fn header(&mut self, name: &str, description: &str) -> &mut Self {
        self.parameters
            .push(json!({"name": name, "in": "header", "description": description, "schema": {"type": "string"}}));
        self
    }

    fn path_id<Id: ToSchema>(&mut self, path: &str, name: &str) {
        if path.contains(name) {
            self.parameters.push(json!({"name": name, "in": "path", "required": true, "schema": Id::schema()}));
            self.fails(&[Code::NotFound]);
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

    fn add_error(&mut self, code: Code) {
        let (status, title) = code.status_and_title();
        let schema = self.schema::<Problem>();
        let name = json!(code).as_str().unwrap_or_default().to_owned();
        let response = self.response(status);
        let before = response["description"].as_str().unwrap_or_default();
        response["description"] = format!("{before}- `{name}`: {title}\n").into();
        let content = &mut response["content"]["application/problem+json"];
        content["schema"] = schema;
        content["examples"][name] = json!({"value": Problem::new(code, title)});
        match code {
            Code::VersionMismatch => self.with_etag(status),
            Code::Unauthenticated => self.with_header(status, "WWW-Authenticate", "`Bearer`"),
            Code::Unavailable => self.with_retry_after(),
            _ => self,
        };
    }
}
