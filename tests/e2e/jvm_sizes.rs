//! The sizes that heaptop gives agree with what the JVM knows exactly.
