//! A submitted form. Its extractor checks the CSRF token.

use axum::extract::{FromRequest, Multipart, Request};
use sha2::{Digest, Sha256};

use super::visit::{Refused, Visit};
use crate::model::{Code, Problem};
use crate::text;

#[derive(Default)]
pub struct Form {
    pub fields: Vec<(String, String)>,
    /// The name and the text of each file that was chosen.
    pub uploads: Vec<(String, Result<String, Problem>)>,
}

impl Form {
    pub async fn unchecked(request: Request) -> Result<Self, Problem> {
        let unreadable =
            |fault: String| Problem::invalid(format!("the form could not be read: {fault}"), "Send at most 16 MB.");
        let mut parts = Multipart::from_request(request, &()).await.map_err(|fault| unreadable(fault.body_text()))?;
        let mut form = Self::default();
        while let Some(part) = parts.next_field().await.map_err(|fault| unreadable(fault.body_text()))? {
            let name = part.name().unwrap_or_default().to_owned();
            let file_name = part.file_name().map(str::to_owned);
            let bytes = part.bytes().await.map_err(|fault| unreadable(fault.body_text()))?;
            match file_name {
                None => form.add(name, String::from_utf8_lossy(&bytes).replace("\r\n", "\n")),
                Some(file) if file.is_empty() => {}
                Some(file) => form
                    .uploads
                    .push((file.clone(), text::read(&*bytes, &file).map(|text| text::with_plain_line_ends(&text)))),
            }
        }
        Ok(form)
    }

    pub fn add(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.fields.push((name.into(), value.into()));
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.fields.retain(|(other, _)| other != name);
        self.add(name, value);
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        self.fields.iter().filter(|(other, _)| other == name).map(|(_, value)| value.as_str()).collect()
    }

    pub fn get(&self, name: &str) -> &str {
        self.all(name).first().copied().unwrap_or_default()
    }
}

impl<S: Sync> FromRequest<S> for Form {
    type Rejection = Refused;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refused> {
        let expected = request.extensions().get::<Visit>().map(|visit| Sha256::digest(&visit.csrf));
        let form = Self::unchecked(request).await?;
        if Some(Sha256::digest(form.get("csrf"))) != expected {
            let hint = "Go back, copy what you typed, and load the page again.";
            return Err(Problem::new(Code::Forbidden, "the form is not of this sign-in", hint).into());
        }
        Ok(form)
    }
}
