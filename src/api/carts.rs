//! The storefront's routes. Every write among them is a list of changes.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::web::Data;
use serde::Serialize;
use utoipa::ToSchema;

use super::bodies::{AddItem, Merge, Patch, Replace, SetQuantity};
use super::json::Valid;
use super::problem::Problem;
use super::reply::{self, versioned};
use super::request::CartRequest;
use crate::cart::{Change, ProductId, Write};
use crate::service::{Carts, Error};

type Reply = Result<HttpResponse, Problem>;

#[derive(Serialize, ToSchema)]
pub struct Quantity {
    product_id: ProductId,
    /// 0 if there is no such line.
    #[schema(example = 2)]
    quantity: u64,
}

pub async fn get_cart(carts: Data<Carts>, request: CartRequest) -> Reply {
    let cached = carts.read(&request.user, None).await?;
    let cart = &cached.record.cart;
    if request.already_has(cart.version) {
        return Ok(versioned(StatusCode::NOT_MODIFIED, cart.version).finish());
    }
    Ok(reply::with_cart(versioned(StatusCode::OK, cart.version), cached.json()))
}

pub async fn get_quantity(carts: Data<Carts>, request: CartRequest) -> Reply {
    let product_id = request.child_id("product_id")?;
    let cached = carts.read(&request.user, Some(&product_id)).await?;
    let cart = &cached.record.cart;
    if request.already_has(cart.version) {
        return Ok(versioned(StatusCode::NOT_MODIFIED, cart.version).finish());
    }
    Ok(versioned(StatusCode::OK, cart.version)
        .json(Quantity { quantity: cart.quantity_of(&product_id).into(), product_id }))
}

pub async fn set_quantity(carts: Data<Carts>, request: CartRequest, Valid(body, _room): Valid<SetQuantity>) -> Reply {
    let change = body.into_change(request.child_id("product_id")?);
    Ok(write(&carts, &request, "set", vec![change], false).await?)
}

pub async fn add_item(carts: Data<Carts>, request: CartRequest, Valid(body, _room): Valid<AddItem>) -> Reply {
    Ok(write(&carts, &request, "add", vec![body.into()], false).await?)
}

pub async fn remove_item(carts: Data<Carts>, request: CartRequest) -> Reply {
    let change = SetQuantity::REMOVE.into_change(request.child_id("product_id")?);
    Ok(write(&carts, &request, "remove", vec![change], false).await?)
}

pub async fn patch_cart(carts: Data<Carts>, request: CartRequest, Valid(body, _room): Valid<Patch>) -> Reply {
    let changes = body.changes.into_iter().map(Change::from).collect();
    write(&carts, &request, "patch", changes, false).await.map_err(|error| Problem::in_list("changes", error))
}

pub async fn replace_cart(carts: Data<Carts>, mut request: CartRequest, Valid(body, _room): Valid<Replace>) -> Reply {
    if body.user_id.is_some_and(|user| user != request.user) {
        return Err(Problem::invalid("user_id", "must be the user in the path"));
    }
    if let Some(version) = body.version {
        request.precondition.require(version);
    }
    let changes = body.items.into_iter().map(Change::from).collect();
    write(&carts, &request, "replace", changes, true).await.map_err(|error| Problem::in_list("items", error))
}

pub async fn empty_cart(carts: Data<Carts>, request: CartRequest) -> Reply {
    Ok(write(&carts, &request, "empty", Vec::new(), true).await?)
}

pub async fn merge_cart(carts: Data<Carts>, request: CartRequest, Valid(body, _room): Valid<Merge>) -> Reply {
    let strategy = body.strategy.unwrap_or_default();
    let conditions = request.conditions(&("merge", &body.from, strategy));
    let written = carts.merge(&request.user, &body.from, strategy, conditions, request.detail).await?;
    Ok(reply::written(&written, request.detail))
}

pub async fn sync_cart(carts: Data<Carts>, request: CartRequest) -> Reply {
    let written = carts.sync(&request.user, request.conditions(&"sync")).await?;
    Ok(reply::written(&written, request.detail))
}

/// `action` is part of what stored idempotency keys were bound to, so the names are fixed.
async fn write(
    carts: &Carts,
    request: &CartRequest,
    action: &str,
    changes: Vec<Change>,
    replace: bool,
) -> Result<HttpResponse, Error> {
    let conditions = request.conditions(&(action, &changes));
    let write = Write { changes, replace, conditions, step: None };
    Ok(reply::written(&carts.write(&request.user, &write, request.detail).await?, request.detail))
}
