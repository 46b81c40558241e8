//! The engine without ROS: a simulated robot and a scripted model, on controlled time.
//!
//! They are one executable, so that the library is linked once.

mod answers;
mod cameras;
mod compression;
mod conversations;
mod doubt;
mod frames;
mod freshness;
mod grounding;
mod journal;
mod journal_tool;
mod look_back;
mod memory;
mod messages;
mod model_loop;
mod navigation;
mod parameters;
mod placement;
mod privacy;
mod queue;
mod ranging;
mod rounds;
mod site_file;
mod small_models;
mod support;
mod thermal;
mod tools;
mod video;
mod watch_close_ups;
mod watch_incidents;
mod watch_model;
mod watch_pace;
mod watch_restart;
mod watch_state;
