//! A package's page in a simple index (PEP 503): reading one from an index, and writing one for pip.

use html_escape::{decode_html_entities, encode_double_quoted_attribute};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

const IN_FILE_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// The attributes of a link that tell pip whether to choose its file.
const KEPT_ATTRIBUTES: [&str; 2] = ["data-requires-python", "data-yanked"];

pub struct PackageFile {
    pub name: String,
    /// It may hold a password or a signature, so it is never shown to a run.
    pub url: Url,
    pub sha256: Option<String>,
    attributes: Vec<(&'static str, String)>,
}

impl PackageFile {
    pub fn version(&self) -> &str {
        let version = match self.name.strip_suffix(".whl") {
            Some(wheel) => wheel.split('-').nth(1),
            None => self.name.trim_end_matches(".tar.gz").trim_end_matches(".zip").rsplit('-').next(),
        };
        version.unwrap_or_default()
    }
}

pub fn read(html: &str, address: &Url) -> Vec<PackageFile> {
    let Ok(document) = tl::parse(html, tl::ParserOptions::default()) else { return Vec::new() };
    let links = document
        .nodes()
        .iter()
        .filter_map(tl::Node::as_tag)
        .filter(|tag| tag.name().as_bytes().eq_ignore_ascii_case(b"a"));
    let file = |link: &tl::HTMLTag| {
        let attribute = |name: &'static str| {
            let value = link.attributes().get(name)?;
            Some(value.map(|value| decode_html_entities(&value.as_utf8_str()).into_owned()).unwrap_or_default())
        };
        let url = address.join(&attribute("href")?).ok()?;
        let digits = url.fragment().and_then(|fragment| fragment.strip_prefix("sha256="));
        Some(PackageFile {
            name: percent_decode_str(url.path_segments()?.next_back()?).decode_utf8().ok()?.into_owned(),
            sha256: digits.and_then(|digits| hex::decode(digits).ok()).map(hex::encode),
            attributes: KEPT_ATTRIBUTES.into_iter().filter_map(|name| Some((name, attribute(name)?))).collect(),
            url,
        })
    };
    links.filter_map(file).collect()
}

/// Each file's address is its name, below the page's own.
pub fn write<'a>(files: impl Iterator<Item = &'a PackageFile>) -> String {
    let link = |file: &PackageFile| {
        let name = utf8_percent_encode(&file.name, IN_FILE_NAME);
        let checksum = file.sha256.as_ref().map(|digits| format!("#sha256={digits}")).unwrap_or_default();
        let attributes = file.attributes.iter();
        let attributes: String =
            attributes.map(|(name, value)| format!(" {name}=\"{}\"", encode_double_quoted_attribute(value))).collect();
        format!("<a href=\"./{name}{checksum}\"{attributes}>{name}</a>\n")
    };
    format!("<!DOCTYPE html>\n{}", files.map(link).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_for_pip_has_the_files_and_nothing_of_their_addresses() {
        let html = r#"<a href="../../f/a_b-1.0%2Bcpu-py3-none-any.whl?key=s3cret&amp;x=1#sha256=AB" data-requires-python="&gt;=3.8">x</a>
            <a data-yanked href='https://cdn.example/a-b-2.0.tar.gz#md5=00'>"><script></a><a>no link</a>"#;
        let files = read(html, &"https://ci:s3cret@index.example/simple/a-b/".parse().unwrap());
        assert_eq!(files.iter().map(PackageFile::version).collect::<Vec<_>>(), ["1.0+cpu", "2.0"]);
        assert_eq!(files[0].url.query(), Some("key=s3cret&x=1"));
        let wheel = "a_b-1.0%2Bcpu-py3-none-any.whl";
        assert_eq!(
            write(files.iter()),
            format!(
                "<!DOCTYPE html>\n<a href=\"./{wheel}#sha256=ab\" data-requires-python=\"&gt;=3.8\">{wheel}</a>\n\
                 <a href=\"./a-b-2.0.tar.gz\" data-yanked=\"\">a-b-2.0.tar.gz</a>\n"
            )
        );
    }
}
