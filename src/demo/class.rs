//! The classes of the shop, and how their objects are laid out.

/// An axis of sub-types has a name and its values. Data field `i` holds the value on axis `i`.
pub(super) type Axis = (&'static str, &'static [&'static str]);

#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// The object has this many references, and then this many words of data.
    Fields {
        refs: u32,
        data: u32,
    },
    RefArray,
    DataArray,
}

pub(super) struct Shape {
    pub class: Class,
    pub name: &'static str,
    pub layout: Layout,
    pub axes: &'static [Axis],
}

macro_rules! classes {
    ($($class:ident $name:literal $layout:expr, $axes:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Class { $($class),* }

        pub(super) static SHAPES: &[Shape] =
            &[$(Shape { class: Class::$class, name: $name, layout: $layout, axes: $axes }),*];
    };
}

const fn fields(refs: u32, data: u32) -> Layout {
    Layout::Fields { refs, data }
}

classes! {
    Bytes "byte[]" Layout::DataArray, &[];
    Longs "long[]" Layout::DataArray, &[];
    Objects "Object[]" Layout::RefArray, &[];
    Text "String" fields(1, 1), &[];
    List "util.ArrayList" fields(1, 1), &[];
    MapNode "util.HashMap$Node" fields(3, 1), &[];
    Request "http.Request" fields(3, 5), &[];
    Header "http.Header" fields(2, 0), &[];
    Response "http.Response" fields(2, 2), &[];
    Token "json.Token" fields(1, 2), &[];
    Row "db.Row" fields(2, 6), &[];
    Product "shop.Product" fields(2, 6), &[];
    Session "shop.Session" fields(3, 9), &[];
    Cart "shop.Cart" fields(1, 3), &[];
    CartLine "shop.Cart$Line" fields(2, 2), &[];
    Money "shop.Money" fields(0, 2), &[];
    Order "shop.Order" fields(3, 7), &[
        ("status", &["open", "paid", "shipped"]),
        ("channel", &["web", "mobile"]),
    ];
    Receipt "shop.Receipt" fields(2, 28), &[];
}

impl Class {
    pub(super) fn shape(self) -> &'static Shape {
        &SHAPES[self as usize]
    }
}
