//! A client for one instance.

use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

pub const KEY: &str = "the-admin-key-for-tests";

#[derive(Clone)]
pub struct Api {
    pub address: String,
    client: reqwest::Client,
    headers: HeaderMap,
}

#[derive(Debug)]
pub struct Reply {
    /// 0 if no answer came.
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
    pub arrived: Instant,
}

fn encode(id: &str) -> String {
    utf8_percent_encode(id, NON_ALPHANUMERIC).to_string()
}

impl Api {
    pub fn new(address: &str) -> Self {
        let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(60)).build().unwrap();
        let api = Self { address: address.into(), client, headers: HeaderMap::new() };
        api.with("authorization", format!("Bearer {KEY}")).with("content-type", "application/json")
    }

    pub fn with(&self, header: &'static str, value: impl ToString) -> Self {
        let mut api = self.clone();
        api.headers.insert(header, value.to_string().try_into().unwrap());
        api
    }

    pub fn keyed(&self, key: impl ToString) -> Self {
        self.with("idempotency-key", key)
    }

    pub fn if_match(&self, version: u64) -> Self {
        self.with("if-match", format!("\"{version}\""))
    }

    pub fn minimal(&self) -> Self {
        self.with("prefer", "return=minimal")
    }

    /// `line` is a method and a path. A reply that is not JSON comes back as a JSON string.
    pub async fn send_text(&self, line: &str, body: impl Into<reqwest::Body>) -> Reply {
        let (method, path) = line.split_once(' ').unwrap();
        let request = self.client.request(method.parse().unwrap(), format!("http://{}{path}", self.address));
        let exchange = async {
            let response = request.headers(self.headers.clone()).body(body).send().await?;
            let status = response.status().as_u16();
            let headers = response.headers().clone();
            let text = response.text().await?;
            reqwest::Result::Ok(Reply {
                arrived: Instant::now(),
                status,
                headers,
                body: serde_json::from_str(&text).unwrap_or(text.into()),
            })
        };
        exchange.await.unwrap_or_else(|error| Reply {
            arrived: Instant::now(),
            status: 0,
            headers: HeaderMap::new(),
            body: format!("{error:?}").into(),
        })
    }

    pub async fn send(&self, line: &str) -> Reply {
        self.send_text(line, "").await
    }

    /// A request on the user's cart, or on `below` it.
    pub async fn on_cart(&self, method: &str, user: &str, below: &str, body: Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send_text(&format!("{method} /v1/carts/{}{below}", encode(user)), body).await
    }

    pub async fn cart(&self, user: &str) -> Reply {
        self.on_cart("GET", user, "", Value::Null).await
    }

    pub async fn quantity(&self, user: &str, product: &str) -> Reply {
        self.on_cart("GET", user, &format!("/items/{}", encode(product)), Value::Null).await
    }

    pub async fn set(&self, user: &str, product: &str, quantity: u64) -> Reply {
        self.on_cart("PUT", user, &format!("/items/{}", encode(product)), json!({"quantity": quantity})).await
    }

    pub async fn add(&self, user: &str, product: &str, quantity: u64) -> Reply {
        self.add_item(user, json!({"product_id": product, "quantity": quantity})).await
    }

    pub async fn add_item(&self, user: &str, item: Value) -> Reply {
        self.on_cart("POST", user, "/items", item).await
    }

    pub async fn remove(&self, user: &str, product: &str) -> Reply {
        self.on_cart("DELETE", user, &format!("/items/{}", encode(product)), Value::Null).await
    }

    pub async fn edit(&self, user: &str, line_id: &str, edit: Value) -> Reply {
        self.on_cart("PATCH", user, &format!("/lines/{line_id}"), edit).await
    }

    pub async fn remove_line(&self, user: &str, line_id: &str) -> Reply {
        self.on_cart("DELETE", user, &format!("/lines/{line_id}"), Value::Null).await
    }

    /// `None` is the cart.
    pub async fn move_line(&self, user: &str, line_id: &str, to: Option<&str>) -> Reply {
        self.move_with(user, line_id, json!({"to": to})).await
    }

    pub async fn move_with(&self, user: &str, line_id: &str, body: Value) -> Reply {
        self.on_cart("POST", user, &format!("/lines/{line_id}/move"), body).await
    }

    pub async fn list(&self, user: &str, list: &str) -> Reply {
        self.on_cart("GET", user, &format!("/lists/{}", encode(list)), Value::Null).await
    }

    pub async fn empty_list(&self, user: &str, list: &str) -> Reply {
        self.on_cart("DELETE", user, &format!("/lists/{}", encode(list)), Value::Null).await
    }

    pub async fn set_metadata(&self, user: &str, metadata: Value) -> Reply {
        self.on_cart("PATCH", user, "", json!({"metadata": metadata})).await
    }

    pub async fn patch(&self, user: &str, changes: Value) -> Reply {
        self.on_cart("PATCH", user, "", json!({"changes": changes})).await
    }

    pub async fn replace(&self, user: &str, cart: Value) -> Reply {
        self.on_cart("PUT", user, "", cart).await
    }

    pub async fn empty(&self, user: &str) -> Reply {
        self.on_cart("DELETE", user, "", Value::Null).await
    }

    pub async fn merge(&self, into: &str, from: &str, strategy: &str) -> Reply {
        self.on_cart("POST", into, "/merge", json!({"from": from, "strategy": strategy})).await
    }

    pub async fn sync(&self, user: &str) -> Reply {
        self.on_cart("POST", user, "/sync", Value::Null).await
    }

    pub async fn check_out(&self, user: &str) -> Reply {
        self.on_cart("POST", user, "/checkout", Value::Null).await
    }

    pub async fn checkout(&self, user: &str, id: &str) -> Reply {
        self.on_cart("GET", user, &format!("/checkouts/{id}"), Value::Null).await
    }

    pub async fn complete(&self, user: &str, id: &str, order: &str) -> Reply {
        self.on_cart("POST", user, &format!("/checkouts/{id}/complete"), json!({"order_id": order})).await
    }

    pub async fn flush(&self) -> Reply {
        self.send("POST /v1/admin/flush").await
    }

    pub async fn status(&self) -> Value {
        self.send("GET /v1/admin/status").await.body
    }

    /// The value of the series that is named `cartback_` and then this.
    pub async fn metric(&self, series: &str) -> f64 {
        let text = self.send("GET /metrics").await.body;
        let name = format!("cartback_{series} ");
        let value = text.as_str().unwrap().lines().find_map(|line| line.strip_prefix(&name));
        value.unwrap_or_else(|| panic!("no metric {series}")).parse().unwrap()
    }
}

impl Reply {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.succeeded(), "{} {}", self.status, self.body);
        self
    }

    /// Checks that this is a problem with that status and code, and returns its detail.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> String {
        assert_eq!((self.status, self.body["code"].as_str()), (status, Some(code)), "{}", self.body);
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert_eq!(self.body["status"], status);
        assert!(self.body["title"].is_string());
        self.body["detail"].as_str().unwrap().to_owned()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn replayed(&self) -> bool {
        self.header("idempotent-replayed") == "true"
    }

    #[track_caller]
    pub fn version(&self) -> u64 {
        self.header("etag").trim_matches('"').parse().unwrap_or_else(|_| panic!("{} {}", self.status, self.body))
    }

    #[track_caller]
    pub fn checkout_id(&self) -> String {
        self.body["checkout_id"].as_str().unwrap_or_else(|| panic!("{} {}", self.status, self.body)).to_owned()
    }

    #[track_caller]
    pub fn line_id(&self, place: usize) -> String {
        let id = self.body["items"][place]["line_id"].as_str();
        id.unwrap_or_else(|| panic!("{} {}", self.status, self.body)).to_owned()
    }

    /// Each line's product id, with its attributes if any, and its quantity. An add-on is as in `teapot/wrap`.
    #[track_caller]
    pub fn pairs(&self) -> Vec<(String, u64)> {
        let items = self.body["items"].as_array().unwrap_or_else(|| panic!("{} {}", self.status, self.body));
        let name = |item: &Value| {
            let attributes = item.get("attributes").map(Value::to_string).unwrap_or_default();
            format!("{}{attributes}", item["product_id"].as_str().unwrap())
        };
        let parent =
            |id: &Value| name(items.iter().find(|item| item["line_id"] == *id).expect("a parent is shown")) + "/";
        let pair = |item: &Value| {
            let parent = item.get("parent_line_id").map(parent).unwrap_or_default();
            (parent + &name(item), item["quantity"].as_u64().unwrap())
        };
        items.iter().map(pair).collect()
    }

    /// As in `teapot=2 mug=1`.
    #[track_caller]
    pub fn lines(&self) -> String {
        spell(self.pairs())
    }
}

pub fn spell(lines: impl IntoIterator<Item = (String, u64)>) -> String {
    lines.into_iter().map(|(line, quantity)| format!("{line}={quantity}")).collect::<Vec<_>>().join(" ")
}
