//! The names by which a class is grouped and sorted.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::model::Naming;

#[derive(Clone)]
pub(super) struct Names {
    pub full: Arc<str>,
    /// A generated class shares this name with its siblings.
    pub family: Option<Arc<str>>,
    package_length: u32,
}

impl Names {
    pub(super) fn of(name: &str, naming: &Naming) -> Self {
        let family = (naming.family)(name);
        let package = split_package(family.as_deref().unwrap_or(name)).0;
        let package_length = package.trim_end_matches(['.', ':']).len() as u32;
        Self {
            full: name.into(),
            family: family.map(Arc::from),
            package_length,
        }
    }

    pub(super) fn package(&self) -> &str {
        match self.package_length {
            0 => "(no package)",
            length => &self.family.as_ref().unwrap_or(&self.full)[..length as usize],
        }
    }

    /// Orders names without regard to the case of ASCII letters.
    pub(super) fn compare(&self, other: &Self) -> Ordering {
        let [own, other] =
            [self, other].map(|names| names.full.bytes().map(|byte| byte.to_ascii_lowercase()));
        own.cmp(other)
    }
}

/// Splits after the last `.` or `::` that is not within type arguments.
pub(crate) fn split_package(name: &str) -> (&str, &str) {
    let plain = name.split(['<', '(', ' ']).next().unwrap_or(name);
    name.split_at(plain.rfind(['.', ':']).map_or(0, |at| at + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_ends_before_the_simple_name_and_its_type_arguments() {
        let package = |name| Names::of(name, &Naming::default()).package().to_owned();
        assert_eq!(package("java.util.HashMap$Node[]"), "java.util");
        assert_eq!(package("alloc::vec::Vec<a::B>"), "alloc::vec");
        assert_eq!(package("byte[]"), "(no package)");
    }
}
