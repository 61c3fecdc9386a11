//! Each part prints its own tables.

mod back_office;
mod commands;
mod flush;
mod headline;
mod overload;
mod paced;
mod recovery;
mod routes;
mod variants;
mod wide;

use crate::contender::Contender;
use crate::options::Part;
use crate::rig::Rig;

pub async fn run(part: Part, rig: &Rig) {
    match part {
        Part::Store => store(rig).await,
        Part::Paced => paced::run(rig).await,
        Part::Headline => headline::two_instances(rig).await,
        Part::Single => headline::one_instance(rig).await,
        Part::Few => headline::few_connections(rig).await,
        Part::Wide => wide::run(rig).await,
        Part::Variant => variants::from_the_command_line(rig).await,
        Part::Saved => variants::beside_saved_lines(rig).await,
        Part::History => variants::with_history(rig).await,
        Part::Recovery => recovery::under_load(rig).await,
        Part::Rebuild => recovery::from_a_long_journal(rig).await,
        Part::Journal => recovery::size_of_the_journal(rig).await,
        Part::Overload => overload::run(rig).await,
        Part::Flush => flush::run(rig).await,
        Part::Routes => routes::on_each_size(rig).await,
        Part::Released => routes::beside_the_release(rig).await,
        Part::Import => commands::import_tables(rig).await,
        Part::ImportFile => commands::import_files(rig).await,
        Part::Purge => commands::purge_carts(rig).await,
        Part::Retention => commands::purge_checkouts(rig).await,
        Part::Export => back_office::export(rig).await,
        Part::Feed => back_office::feed(rig).await,
        Part::Products => back_office::product_change(rig).await,
    }
}

async fn store(rig: &Rig) {
    let carts = rig.stored_carts();
    let others = async {
        rig.store_once(carts, Contender::Direct).await;
        if rig.options.released.is_some() {
            rig.store_once(carts, Contender::Released).await;
        }
    };
    tokio::join!(rig.store_once(carts, Contender::Default), others);
}
