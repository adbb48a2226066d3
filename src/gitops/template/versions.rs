//! Sprig's semantic version functions.

use gotmpl::{Result, Value};
use semver::Version;

use super::{
    arguments::{Arguments, Function, create_error, wrap_map},
    conversion::STRING_METHOD_KEY,
};
use crate::fetch::{VersionRange, parse_version};

pub fn find_function(name: &str) -> Option<Function> {
    Some(match name {
        "semver" => |args| {
            let version = parse_argument(args, 0)?;
            let to_string = |text: &str| Value::String(text.into());
            let fields = [
                ("Major", Value::Uint(version.major)),
                ("Minor", Value::Uint(version.minor)),
                ("Patch", Value::Uint(version.patch)),
                ("Prerelease", to_string(&version.pre)),
                ("Metadata", to_string(&version.build)),
                ("Original", to_string(args.get_text(0)?)),
                ("String", to_string(&version.to_string())),
                (STRING_METHOD_KEY, to_string(&version.to_string())),
            ];
            wrap_map(fields.map(|(name, value)| (name.into(), value)))
        },
        "semverCompare" => |args| {
            let range: VersionRange = args.get_text(0)?.parse().map_err(create_error)?;
            Ok(Value::Bool(range.matches(&parse_argument(args, 1)?)))
        },
        _ => return None,
    })
}

fn parse_argument(args: Arguments, index: usize) -> Result<Version> {
    parse_version(args.get_text(index)?)
        .ok_or_else(|| create_error(format!("argument {} is not a semantic version", index + 1)))
}
