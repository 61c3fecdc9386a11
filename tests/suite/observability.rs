//! Metrics, logs and the docs page.

use serde_json::{Value, json};

use crate::support::{KEY, Shop, eventually};

#[tokio::test]
async fn metrics_count_the_work_and_name_no_user() {
    let shop = Shop::open(&[]).await;
    for quantity in 1..=5 {
        shop.set("secret-user", "teapot", quantity).await.ok();
    }
    shop.send("GET /secret-path").await;
    eventually("the gauge shows the cart", async || shop.metric("dirty_carts").await == 1.0).await;
    assert!(shop.metric("oldest_dirty_seconds").await > 0.0);
    shop.flush().await.ok();

    let route = r#"route="/v1/carts/{user_id}/items/{product_id}",method="PUT""#;
    for (series, value) in [
        (&*format!(r#"requests_total{{{route},status="200"}}"#), 5.0),
        (&format!("request_duration_seconds_count{{{route}}}"), 5.0),
        ("cache_misses_total", 1.0),
        ("cache_hits_total", 4.0),
        ("changes_total", 5.0),
        ("rows_written_total", 2.0),
        ("flush_carts_sum", 1.0),
        (r#"ack_mode{mode="redis"}"#, 1.0),
        (r#"server_up{server="mysql"}"#, 1.0),
    ] {
        assert_eq!(shop.metric(series).await, value, "{series}");
    }
    assert!(!shop.send("GET /metrics").await.body.to_string().contains("secret"));
}

#[tokio::test]
async fn alerts_and_the_manual_name_only_metrics_that_exist() {
    let shop = Shop::open(&[]).await;
    shop.set("ada", "teapot", 1).await.ok();
    eventually("the probes have run", async || shop.send("GET /metrics").await.body.to_string().contains("server_up{"))
        .await;
    let metrics = shop.send("GET /metrics").await.body.to_string();
    let texts = [include_str!("../../deploy/alerts.yml"), include_str!("../../docs/monitoring.md")].concat();
    let words = texts.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let names: Vec<_> = words.filter(|word| word.starts_with("cartback_")).collect();
    assert!(names.len() > 15);
    names.iter().for_each(|name| assert!(metrics.contains(name), "{name}"));
}

#[tokio::test]
async fn logs_carry_the_request_id_and_no_key_or_cart() {
    let shop = Shop::open(&["--log-format=json", "--log-level=debug"]).await;
    let item = json!({"product_id": "secret-product", "attributes": {"note": "secret-note"}});
    let reply = shop.with("x-request-id", "trace \"7\"").keyed("secret-key").add_item("ada", item).await;
    assert_eq!(reply.header("x-request-id"), "trace \"7\"");
    assert!(!shop.with("authorization", "Bearer secret-guess").cart("ada").await.header("x-request-id").is_empty());
    shop.flush().await.ok();

    let log = shop.instance.process.log();
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().any(|event| event["request_id"] == "trace \"7\"" && event["status"] == 200));
    assert!(!log.contains("secret") && !log.contains(KEY), "{log}");
}

#[tokio::test]
async fn the_docs_page_needs_only_this_server() {
    let shop = Shop::open(&[]).await;
    let page = shop.send("GET /docs").await.ok().body;
    let links: Vec<_> =
        page.as_str().unwrap().split('"').filter(|text| text.starts_with('/') || text.contains("//")).collect();
    assert_eq!(links.len(), 3);
    for link in links {
        shop.send(&format!("GET {link}")).await.ok();
    }
}
