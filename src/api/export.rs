//! The export of one user, as a stream. A failure half-way closes the connection, so a part never looks whole.

use std::collections::BTreeMap;

use actix_web::HttpResponse;
use actix_web::http::header::{CACHE_CONTROL, ContentType};
use actix_web::web::{Bytes, Data};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::events::Event;
use super::fair;
use super::gate::DEADLINE;
use super::problem::Problem;
use super::request::Request;
use crate::cart::{Cart, Checkout, Line};
use crate::outage::Unavailable;
use crate::service::{Carts, Error, Export};

const BETWEEN_ARRAYS: &str = r#"],"events":["#;
const END: &str = "]}";

/// All that erasing the user would remove.
#[derive(Serialize, ToSchema)]
pub struct UserExport<'a> {
    cart: &'a Cart,
    /// The lines of each list, by its name.
    lists: BTreeMap<&'a str, Vec<&'a Line>>,
    /// Newest first, with those of the guests who were merged in.
    checkouts: Vec<Checkout>,
    /// The user's and then each such guest's, oldest first.
    events: Vec<Event<'a>>,
}

pub async fn export_user(carts: Data<Carts>, request: Request) -> Result<HttpResponse, Problem> {
    let user = request.user()?;
    let export = fair::read(user.as_ref(), carts.export(&user)).await?;
    let mut writer = Writer { export, array: Some(Array::Checkouts), is_array_empty: true };
    // While MySQL is down, this is a 503 and not a reply that breaks off.
    let start = [writer.opening(), writer.next_piece().await?.unwrap_or_default()].concat();
    let rest = stream::try_unfold(writer, |mut writer| async {
        Ok::<_, Error>(writer.next_piece().await?.map(|piece| (Bytes::from(piece), writer)))
    });
    // An empty piece would end the reply.
    let rest = rest.filter(|piece| std::future::ready(!piece.as_ref().is_ok_and(Bytes::is_empty)));
    let body = stream::iter([Ok(Bytes::from(start))]).chain(rest);
    Ok(HttpResponse::Ok().content_type(ContentType::json()).insert_header((CACHE_CONTROL, "no-store")).streaming(body))
}

#[derive(Clone, Copy)]
enum Array {
    Checkouts,
    Events,
}

struct Writer {
    export: Export,
    /// The one that is open. `None` at the end.
    array: Option<Array>,
    is_array_empty: bool,
}

impl Writer {
    /// Up to the first checkout.
    fn opening(&self) -> Vec<u8> {
        let cart = &self.export.cached.cart;
        let mut lists: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for listed in cart.lists.lines() {
            lists.entry(listed.list.as_ref()).or_default().push(&listed.line);
        }
        let mut json = to_json(&UserExport { cart, lists, checkouts: Vec::new(), events: Vec::new() });
        json.truncate(json.len() - BETWEEN_ARRAYS.len() - END.len());
        json
    }

    async fn next_piece(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let Some(array) = self.array else { return Ok(None) };
        let cached = self.export.cached.clone();
        let reading = fair::read(cached.cart.user_id.as_ref(), self.next_elements(array));
        let elements = tokio::time::timeout(DEADLINE, reading).await.map_err(|_| Unavailable::TimedOut)??;
        let Some(mut elements) = elements else {
            let (closing, next) = match array {
                Array::Checkouts => (BETWEEN_ARRAYS, Some(Array::Events)),
                Array::Events => (END, None),
            };
            self.array = next;
            self.is_array_empty = true;
            return Ok(Some(closing.into()));
        };
        if !elements.is_empty() && !std::mem::take(&mut self.is_array_empty) {
            elements.insert(0, b',');
        }
        Ok(Some(elements))
    }

    /// With commas between. `None` after the array's last.
    async fn next_elements(&mut self, array: Array) -> Result<Option<Vec<u8>>, Error> {
        Ok(match array {
            Array::Checkouts => {
                let page = self.export.next_checkouts().await?;
                page.map(|page| page.iter().map(to_json).collect::<Vec<_>>().join(&b','))
            }
            Array::Events => self.export.next_events().await?.map(|page| page.text),
        })
    }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("plain data")
}
