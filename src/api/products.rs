//! The route that renames and removes products.

use std::collections::BTreeMap;

use actix_web::web::{Data, Json};
use serde::Deserialize;
use utoipa::ToSchema;
use validator::Validate;

use super::bodies::{GivenFlag, flag};
use super::json::Valid;
use super::problem::{Code, Problem};
use super::request::Request;
use crate::cart::{ProductId, Replacements};
use crate::service::{Carts, Replaced};

#[derive(Deserialize, Validate, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"replace": {"old-sku": "new-sku", "gone-sku": null}, "dry_run": true})))]
pub struct ReplaceProducts {
    /// For up to 1,000 products, the new id, or `null` to remove it. No id may be both an old and a new one.
    #[validate(length(min = 1, max = 1000, message = "must name 1 to 1000 products"))]
    #[schema(value_type = BTreeMap<String, Option<String>>)]
    replace: BTreeMap<ProductId, Option<ProductId>>,
    /// Counts, and changes nothing.
    #[serde(default, deserialize_with = "flag")]
    #[schema(value_type = Option<GivenFlag>)]
    dry_run: bool,
}

pub async fn replace_products(
    carts: Data<Carts>,
    request: Request,
    body: Valid<ReplaceProducts>,
) -> Result<Json<Replaced>, Problem> {
    let Valid(ReplaceProducts { replace, dry_run }, _room) = body;
    let replacements = Replacements::new(replace).map_err(|rule| Problem::invalid("replace", rule))?;
    let replaced = carts.replace_products(&replacements, dry_run, request.actor).await?;
    match replaced.failed_carts {
        0 => Ok(Json(replaced)),
        failed => Err(Problem::new(
            Code::Unavailable,
            format!("carts that could not be changed: {failed}; all others are done, and /v1/admin/status says why"),
        )),
    }
}
