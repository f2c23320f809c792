//! The pauses that heaptop causes in a JVM are bounded, recorded and can be ended.
