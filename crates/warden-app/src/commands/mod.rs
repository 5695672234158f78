//! The logic of the commands, without argument parsing or printing. A command that only calls a
//! supervisor or a guard has no module here.

pub mod board;
pub mod burn;
pub mod calibrate;
pub mod chat;
pub mod continuing;
pub mod doctor;
pub mod extract;
pub mod forget;
pub mod handoff;
pub mod health;
pub mod history;
pub mod install;
pub mod jobs;
pub mod logs;
pub mod notes;
pub mod oversee;
pub mod overview;
pub mod pause;
pub mod readiness;
pub mod reap;
pub mod recall;
pub mod resume;
pub mod review;
pub mod rotate;
pub mod rules;
pub mod scan;
pub mod status;
pub mod upkeep;
pub mod walls;
