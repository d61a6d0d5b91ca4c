//! Runs decoded code: a grid over host threads, a block's warps in turn, a warp's lanes together.

mod block;
mod collective;
mod grid;
mod lanes;
mod observer;
mod service;
mod special;
mod warp;

pub(super) use block::{coordinates, stopped};
pub(super) use collective::shuffle_source;
pub(super) use grid::{launch, launch_observed, measure};
pub(super) use observer::{Observer, PageMarker, Step};
pub(super) use warp::BARRIERS;
