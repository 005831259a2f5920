//! Cutting a document down to some of its fields, with each kept value's text untouched.

use indexmap::IndexMap;
use serde_json::value::RawValue;

/// The JSON object with only the members that `keep` accepts by dotted name and text, and the objects and
/// arrays that lead to them. A member that is kept is kept whole.
pub fn project(object: &str, keep: &dyn Fn(&str, &str) -> bool) -> serde_json::Result<String> {
    let kept = project_value(object.trim_ascii(), None, keep)?;
    Ok(kept.unwrap_or_else(|| "{}".to_owned()))
}

fn project_value(
    json: &str,
    name: Option<&str>,
    keep: &dyn Fn(&str, &str) -> bool,
) -> serde_json::Result<Option<String>> {
    let mut kept = Vec::new();
    if json.starts_with('{') {
        for (member, value) in serde_json::from_str::<IndexMap<String, &RawValue>>(json)? {
            let child = name.map_or_else(|| member.clone(), |name| format!("{name}.{member}"));
            let value = match keep(&child, value.get()) {
                true => Some(value.get().to_owned()),
                false => project_value(value.get(), Some(&child), keep)?,
            };
            if let Some(value) = value {
                kept.push(format!("{}:{value}", serde_json::to_string(&member)?));
            }
        }
        Ok((!kept.is_empty()).then(|| format!("{{{}}}", kept.join(","))))
    } else if let Some(items) = json.strip_prefix('[')
        // Plain values share their array's fate, so a vector's are not asked about one by one.
        && memchr::memchr3(b'{', b'[', b'n', items.as_bytes()).is_some()
    {
        for item in serde_json::from_str::<Vec<&RawValue>>(json)? {
            kept.extend(match name.is_some_and(|name| keep(name, item.get())) {
                true => Some(item.get().to_owned()),
                false => project_value(item.get(), name, keep)?,
            });
        }
        Ok((!kept.is_empty()).then(|| format!("[{}]", kept.join(","))))
    } else {
        Ok(None)
    }
}
