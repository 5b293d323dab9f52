//! Reads a crate's modules, and the paths that each one mentions.
//!
//! The code of every platform is read. `#[cfg(test)]` code is left out.

use std::{
    collections::BTreeMap,
    fmt, fs,
    path::{Path, PathBuf},
};

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::{
    Attribute, ImplItem, Item, UseTree,
    visit::{self, Visit},
};

/// A path, split at each `::`.
pub type Segments = Vec<String>;

/// One path in the source: in a `use`, inline, or among a macro's tokens.
pub struct Mention {
    pub path: Segments,
    pub is_use: bool,
    file: PathBuf,
    line: usize,
}

impl fmt::Display for Mention {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}: {}", self.file.display(), self.line, self.path.join("::"))
    }
}

#[derive(Default)]
pub struct Module {
    pub mentions: Vec<Mention>,
    /// The names of the types, functions and constants that it defines.
    pub defined: Vec<String>,
    /// Each name that a `use` brings in, with the path that it stands for.
    pub imports: Vec<(String, Segments)>,
    /// The paths before each `::*`.
    pub globs: Vec<Segments>,
}

#[derive(Default)]
pub struct Crate {
    /// By their path from the crate's root, whose own path is empty.
    pub modules: BTreeMap<Segments, Module>,
}

impl Crate {
    pub fn read(root: &Path) -> Self {
        let mut krate = Self::default();
        krate.read_file(Vec::new(), root, root.parent().unwrap());
        krate
    }

    fn read_file(&mut self, module: Segments, file: &Path, children_dir: &Path) {
        let text = fs::read_to_string(file).unwrap_or_else(|it| panic!("{}: {it}", file.display()));
        let syntax = syn::parse_file(&text).unwrap_or_else(|it| panic!("{}: {it}", file.display()));
        self.read_items(module, &syntax.items, file, children_dir);
    }

    fn read_items(&mut self, module: Segments, items: &[Item], file: &Path, children_dir: &Path) {
        self.modules.entry(module.clone()).or_default();
        let mut reader = Reader { krate: self, module, file, children_dir };
        for item in items {
            reader.visit_item(item);
        }
    }
}

/// Visits the items of one module.
struct Reader<'a> {
    krate: &'a mut Crate,
    module: Segments,
    file: &'a Path,
    children_dir: &'a Path,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        self.krate.modules.get_mut(&self.module).unwrap()
    }

    fn mention(&mut self, path: &[Ident], is_use: bool) {
        let Some(last) = path.last() else { return };
        let mention = Mention {
            path: segments(path),
            is_use,
            file: self.file.to_owned(),
            line: last.span().start().line,
        };
        self.module().mentions.push(mention);
    }

    fn read_use(&mut self, prefix: &[Ident], tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(&leaf.rename)),
            UseTree::Path(step) => {
                return self
                    .read_use(&[prefix, std::slice::from_ref(&step.ident)].concat(), &step.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.read_use(prefix, tree));
            }
            UseTree::Glob(_) => {
                self.module().globs.push(segments(prefix));
                return self.mention(prefix, true);
            }
        };
        let mut path = prefix.to_vec();
        if name != "self" {
            path.push(name.clone());
        }
        let local_name = alias.or(path.last()).unwrap().to_string();
        self.module().imports.push((local_name, segments(&path)));
        self.mention(&path, true);
    }
}

impl<'ast> Visit<'ast> for Reader<'_> {
    fn visit_item(&mut self, item: &'ast Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Mod(item) => (&item.attrs, None),
            Item::Use(item) => (&item.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if !is_for_tests(attributes) {
            self.module().defined.extend(name.map(Ident::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item(&mut self, item: &'ast ImplItem) {
        if !matches!(item, ImplItem::Fn(method) if is_for_tests(&method.attrs)) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_item_mod(&mut self, item: &'ast syn::ItemMod) {
        let name = item.ident.to_string();
        let dir = self.children_dir.join(&name);
        let child = [self.module.as_slice(), &[name]].concat();
        if let Some((_, items)) = &item.content {
            return self.krate.read_items(child, items, self.file, &dir);
        }
        let chosen = files_chosen_by(&item.attrs);
        for file in &chosen {
            let file = self.file.with_file_name(file);
            self.krate.read_file(child.clone(), &file, file.parent().unwrap());
        }
        if chosen.is_empty() {
            let beside = dir.with_extension("rs");
            let file = if beside.exists() { beside } else { dir.join("mod.rs") };
            self.krate.read_file(child, &file, &dir);
        }
    }

    fn visit_item_use(&mut self, item: &'ast syn::ItemUse) {
        self.read_use(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        let idents: Vec<Ident> = path.segments.iter().map(|it| it.ident.clone()).collect();
        self.mention(&idents, false);
        visit::visit_path(self, path);
    }

    /// The arguments of macros and attributes are not parsed, so paths are found by their `::`.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let mut path = Vec::new();
        let mut colons = 0;
        for token in tokens.clone() {
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(ident) if colons == 2 => path.push(ident),
                other => {
                    self.mention(&path, false);
                    path.clear();
                    match other {
                        TokenTree::Ident(ident) => path.push(ident),
                        TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                        _ => {}
                    }
                }
            }
            colons = 0;
        }
        self.mention(&path, false);
    }
}

fn segments(path: &[Ident]) -> Segments {
    path.iter().map(Ident::to_string).collect()
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    conditions
        .map(|condition| condition.meta.require_list().unwrap().tokens.to_string().replace(' ', ""))
        .any(|condition| condition == "test" || condition.starts_with("all(test,"))
}

/// The files that `#[path = "…"]` and `#[cfg_attr(…, path = "…")]` name.
fn files_chosen_by(attributes: &[Attribute]) -> Vec<String> {
    type Metas = syn::punctuated::Punctuated<syn::Meta, syn::Token![,]>;
    let mut metas = Vec::new();
    for attribute in attributes {
        if attribute.path().is_ident("cfg_attr") {
            metas.extend(attribute.parse_args_with(Metas::parse_terminated).unwrap());
        } else {
            metas.push(attribute.meta.clone());
        }
    }
    let paths = metas.iter().filter(|meta| meta.path().is_ident("path"));
    paths
        .map(|meta| match &meta.require_name_value().unwrap().value {
            syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(file), .. }) => file.value(),
            _ => panic!("a module's path is a string"),
        })
        .collect()
}
