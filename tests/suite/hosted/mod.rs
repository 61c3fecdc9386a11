//! The clusters, proxies and hosted servers that docs/hosting.md names: cartback works with each, or says why not.

mod clusters;
mod impostor;
mod quirks;
