//! Where the objects of a class come from, and what keeps them.

use std::sync::Arc;

use minicbor::{Decode, Encode};

use super::Tally;

/// The live objects of a class that were allocated by one stack.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct Site {
    /// The innermost first, such as `shop.Shop.checkout(Shop.java:20)`. Outer ones are left off.
    #[n(0)]
    #[cbor(with = "shared_text")]
    pub frames: Vec<Arc<str>>,
    /// The place among them of the first that is not the runtime's own.
    #[n(1)]
    pub own_frame: Option<u32>,
    /// What is left of what it allocated.
    #[n(2)]
    pub live: Tally,
}

#[cfg(feature = "monitor")]
impl Site {
    /// Returns the frame that a person would look at first.
    pub(crate) fn telling_frame(&self) -> Option<&str> {
        self.frames
            .get(self.own_frame.unwrap_or(0) as usize)
            .map(|frame| &**frame)
    }
}

/// What kept the objects of a class alive at one moment.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
#[non_exhaustive]
pub struct Holders {
    /// How many collections the heap had had.
    #[n(0)]
    pub collections: u64,
    /// How long the program stood still for it.
    #[n(1)]
    pub pause_ns: u64,
    /// How many of the objects were reached from a root.
    #[n(2)]
    pub objects: u64,
    /// Says whether the search was stopped before its end, so that there may be more.
    #[n(3)]
    pub partial: bool,
    /// The commonest first. An object that several hold counts for one.
    #[n(4)]
    pub chains: Vec<Chain>,
}

/// One way from a root to objects of a class.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct Chain {
    /// A root such as `static shop.Audit.log`, each class and field on the way, and the class itself.
    /// `…` stands for links that are left out.
    #[n(0)]
    pub links: Vec<String>,
    /// How many objects it leads to.
    #[n(1)]
    pub objects: u64,
}

/// minicbor cannot encode an `Arc` by itself.
mod shared_text {
    use minicbor::{Decoder, Encoder};

    use super::Arc;

    pub(super) fn encode<C, W: minicbor::encode::Write>(
        texts: &[Arc<str>],
        encoder: &mut Encoder<W>,
        _: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        encoder.array(texts.len() as u64)?;
        texts
            .iter()
            .try_for_each(|text| encoder.str(text).map(drop))
    }

    pub(super) fn decode<C>(
        decoder: &mut Decoder<'_>,
        _: &mut C,
    ) -> Result<Vec<Arc<str>>, minicbor::decode::Error> {
        decoder
            .array_iter::<&str>()?
            .map(|text| text.map(Arc::from))
            .collect()
    }
}
