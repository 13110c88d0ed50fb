//! The OpenAPI document, generated from the handlers' own signatures as their routes are added.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::on;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use crate::model::{Problem, Refusal};
use crate::service::Service;

/// One method on one path.
pub struct Operation<'a> {
    pub fields: Value,
    pub path: &'a str,
    schemas: &'a mut SchemaGenerator,
}

/// An extractor or a response type that adds its own description to an OpenAPI operation.
pub trait Describe {
    fn describe(_operation: &mut Operation) {}
}

impl Operation<'_> {
    pub fn schema<T: JsonSchema>(&mut self) -> Value {
        self.schemas.subschema_for::<T>().into()
    }

    /// The schema itself, where `schema` would return a `$ref` to it.
    pub fn inline_schema<T: JsonSchema>(&mut self) -> Value {
        T::json_schema(self.schemas).into()
    }

    /// Adds a parameter. `null` is removed from its schema, because an optional parameter is omitted and never null.
    pub fn parameter(&mut self, place: &str, name: &str, mut schema: Value) {
        let description =
            schema.as_object_mut().and_then(|schema| schema.remove("description")).unwrap_or_else(|| name.into());
        if let Some(choices) = schema.get("anyOf") {
            schema = choices[0].clone();
        } else if let Some(kind) = schema["type"].get(0) {
            schema["type"] = kind.clone();
        }
        let parameter = json!({"name": name, "in": place, "required": place == "path", "description": description, "schema": schema});
        self.fields["parameters"].as_array_mut().expect("made with the operation").push(parameter);
    }

    pub fn body(&mut self, media_type: &str, schema: Value) {
        self.fields["requestBody"]["required"] = true.into();
        self.fields["requestBody"]["content"][media_type]["schema"] = schema;
    }

    pub fn answer(&mut self, status: &str, description: &str, media_type: &str, schema: Value) {
        self.fields["responses"][status]["description"] = description.into();
        self.fields["responses"][status]["content"][media_type]["schema"] = schema;
    }
}

pub fn bytes() -> Value {
    json!({"type": "string", "format": "binary"})
}

impl<T: Describe> Describe for Result<T, Problem> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

/// A handler whose arguments and return type all implement `Describe`.
pub trait Signature<Arguments> {
    fn describe(operation: &mut Operation);
}

macro_rules! signature {
    ($($argument:ident),*) => {
        impl<Function, Answer, $($argument: Describe),*> Signature<($($argument,)*)> for Function
        where
            Function: FnOnce($($argument),*) -> Answer,
            Answer: Future<Output: Describe>,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)*
                <Answer::Output as Describe>::describe(operation);
            }
        }
    };
}
signature!(A);
signature!(A, B);
signature!(A, B, C);
signature!(A, B, C, D);
signature!(A, B, C, D, E);

/// The only way to add a route, so that none is missing from the document.
#[derive(Default)]
pub struct Routes {
    router: Router<Arc<Service>>,
    /// The schemas are generated only when the document is requested, so that they do not slow the service's start.
    listed: Vec<Listed>,
}

struct Listed {
    method: Method,
    path: String,
    fields: Value,
    describe: fn(&mut Operation),
}

impl Routes {
    /// The route is a method and a path, as in `GET /v1/runs`.
    pub fn add<H, T: 'static, Arguments>(&mut self, route: &str, id: &str, summary: &str, handler: H)
    where
        H: Handler<T, Arc<Service>> + Signature<Arguments>,
    {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let method: Method = method.parse().expect("a method");
        let filter = method.clone().try_into().expect("a usual method");
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
        let fields = json!({"operationId": id, "summary": summary, "parameters": []});
        self.listed.push(Listed {
            method,
            path: path.replace('*', ""),
            fields,
            describe: <H as Signature<Arguments>>::describe,
        });
    }

    pub fn into_document(self) -> Value {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
        let mut schemas = settings.into_generator();
        let mut paths = json!({});
        for Listed { method, path, fields, describe } in self.listed {
            let mut operation = Operation { fields, path: &path, schemas: &mut schemas };
            describe(&mut operation);
            let refusal = operation.schema::<Refusal>();
            operation.answer(
                "4XX",
                "Refused. With 429, Retry-After says when to ask again.",
                "application/json",
                refusal.clone(),
            );
            operation.answer("5XX", "hotbed, its engine or its store failed.", "application/json", refusal);
            paths[&path][method.as_str().to_lowercase()] = operation.fields;
        }
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": "hotbed",
                "version": env!("CARGO_PKG_VERSION"),
                "description": "Runs the Python that AI agents write, in warm, capped sandboxes.",
            },
            "security": [{"token": []}],
            "paths": paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "schemas": schemas.take_definitions(true),
            },
        })
    }

    pub fn into_router(self) -> Router<Arc<Service>> {
        self.router
    }
}
