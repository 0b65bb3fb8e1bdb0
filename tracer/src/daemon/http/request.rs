//! The path and the query parameters of a request for a page.

use std::collections::HashMap;
use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use clap::ValueEnum;

use super::reply::HttpError;
use crate::collector::Collector;
use crate::collectors;
use crate::daemon::log;
use crate::model::name::{cut, printable};
use crate::output::Format;

pub struct PageRequest {
    /// The path as it was sent, with any percent-encoding left in it.
    pub path: String,
    parameters: HashMap<String, String>,
    /// It asks for HTML by name, as only browsers do.
    pub is_from_browser: bool,
}

impl<S: Sync> FromRequestParts<S> for PageRequest {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
        let accepted = request.headers.get(ACCEPT).and_then(|value| value.to_str().ok());
        Ok(Self {
            path: request.uri.path().into(),
            // A form sends its empty fields too.
            parameters: query.into_owned().filter(|(_, value)| !value.is_empty()).collect(),
            is_from_browser: accepted.is_some_and(|types| types.starts_with("text/html")),
        })
    }
}

impl PageRequest {
    /// Returns the last value that the query gives to a parameter.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// Returns the collector that `collect` names, which must be one that `is_offered` accepts.
    pub fn profile(
        &self,
        is_offered: fn(&Collector) -> bool,
    ) -> Result<&'static Collector, HttpError> {
        let offered = || collectors::all().filter(|collector| is_offered(collector));
        let name = self.parameter("collect").unwrap_or("cpu");
        collectors::find(name).filter(|collector| is_offered(collector)).ok_or_else(|| {
            let mut names = Vec::from_iter(offered().map(|collector| collector.name));
            let last = names.pop().unwrap_or_default();
            HttpError::bad_request(format!("`collect` can be {} or {last}", names.join(", ")))
        })
    }

    /// Returns those of these parameters that the query has, with their values.
    pub fn given<'a>(&'a self, names: &[&'a str]) -> Vec<(&'a str, &'a str)> {
        names.iter().filter_map(|name| Some((*name, self.parameter(name)?))).collect()
    }

    /// Logs a parameter that is not among the `known` ones. A release has passed over such, so it is
    /// no error.
    pub fn warn_of_others(&self, known: &[&str]) {
        if let Some(name) = self.parameters.keys().find(|name| !known.contains(&name.as_str())) {
            let [path, name] = [&self.path, name].map(|text| printable(cut(text.as_bytes(), 100)));
            let known = if known.is_empty() { "none".into() } else { known.join(", ") };
            log::warning(format_args!("{path} has no parameter \"{name}\"; it takes {known}"));
        }
    }

    /// Returns the output format that the `format` parameter names, or else `default`.
    pub fn format(&self, default: Format) -> Result<Format, HttpError> {
        let Some(name) = self.parameter("format") else { return Ok(default) };
        let format =
            Format::from_str(name, true).ok().filter(|format| *format != Format::Recording);
        let message = "unknown format; try svg, pprof, html or json";
        format.ok_or_else(|| HttpError::bad_request(message))
    }
}
