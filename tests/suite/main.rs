//! Black-box tests of the real binary on real servers, a file for each topic.

/// Runs the body once under each ack.
macro_rules! under_every_ack {
    ($(async fn $name:ident($shop:ident $(, $flag:literal)*) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn test(ack: &str) {
                let $shop = Shop::open(&[ack $(, $flag)*]).await;
                $body
            }

            #[tokio::test]
            async fn journal_ack() {
                test("--ack=auto").await;
            }

            #[tokio::test]
            async fn redis_ack() {
                test("--ack=redis").await;
            }

            #[tokio::test]
            async fn mysql_ack() {
                test("--ack=mysql").await;
            }
        }
    )*};
}

mod ack;
mod add_ons;
mod admin;
mod back_office;
mod carts;
mod checkout;
mod clocks;
mod commands;
mod conditions;
mod deployed;
mod dev;
mod erasure;
mod events;
mod explore;
mod faults;
mod histories;
mod hold_limit;
mod hosted;
mod import;
mod input;
mod instances;
mod interrupted;
mod journal;
mod lifecycle;
mod limits;
mod lines;
mod lists;
mod locks;
mod logins;
mod merge;
mod metadata;
mod model;
mod observability;
mod openapi;
mod outages;
mod overload;
mod payments;
mod protocol;
mod purge;
mod recipes;
mod recovery;
mod secure;
mod server_faults;
mod stored_format;
mod support;
mod write_back;
