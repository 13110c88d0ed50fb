//! Fixed paths and addresses inside a sandbox. They are sent to the guest when it starts.

use std::net::{Ipv4Addr, SocketAddrV4};

/// The home folder of a run's user. It cannot clash with a run's folders, since no id starts with a dot.
pub const RUN_HOME: &str = "/tmp/.home";
/// The images that hotbed builds have the guest's libraries here.
pub const TOOLS: &str = "/opt/hotbed";
/// A hook's home is mounted here, so that the logs that ordinary scripts write are kept.
pub const HOOK_HOME: &str = "/var/log";
/// The name under which a hook's home comes in as an input, and goes back as an output.
pub const HOME_ARCHIVE: &str = "home.tar";
/// Large inputs are mounted below this folder, which the guest then renames to the run's input folder.
pub const MOUNTED_INPUTS: &str = "/tmp/.hotbed/input";
/// Where a job reaches the service itself: an action's `ctx`, or a run's pip.
pub const SERVICE_ENDPOINT: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 61, 0, 2), 61080);
