//! lookout lets a robot's operator ask what its cameras see.
//!
//! The node is `app::App`. To give the model a tool of your own, implement [`tools::Tool`] and add
//! it there, as `examples/custom_tool.rs` does.
//!
//! The modules build on one another in this order, and only `ros` and `app` need ROS:
//!
//! 1. [`message`], what is said to a model, and [`frame`], what a camera sends.
//! 2. [`llm`], the models; [`camera`] and [`robot`], the sensors.
//! 3. [`tools`], what a model can do with the sensors.
//! 4. [`agent`], which takes a query to its answer.
//! 5. [`journal`], [`web`] and `ros`, which hear the agent and speak for the operator.
//! 6. [`config`] and `app`, which put it all together.

pub mod agent;
#[cfg(feature = "ros")]
pub mod app;
pub mod config;
pub mod frame;
pub mod journal;
pub mod llm;
pub mod message;
#[cfg(feature = "ros")]
pub mod ros;
pub mod sensors;
pub mod tools;
pub mod web;
