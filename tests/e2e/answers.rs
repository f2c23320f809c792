//! The gate and the verdict pass a program only on evidence that nothing leaks.
