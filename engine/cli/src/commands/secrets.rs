//! Takes the secrets out of a connection string, for `unmoor init`.

use std::collections::BTreeSet;

use anyhow::ensure;
use unmoor_job::is_secret;

/// A connection string that has a variable in the place of each secret.
#[derive(Default)]
pub struct Public {
    pub address: String,
    pub variables: BTreeSet<String>,
}

impl Public {
    /// A file's path stays as it is.
    pub fn of(address: &str) -> anyhow::Result<Self> {
        let mut public = Self::default();
        let Some((scheme, rest)) = address.split_once("://") else {
            public.address = address.to_owned();
            return Ok(public);
        };
        let (place, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let (authority, path) = place.split_at(place.find('/').unwrap_or(place.len()));
        // People leave an `@` in a password as it is, so the last one ends it.
        let (login, hosts) = authority.split_at(authority.rfind('@').unwrap_or(0));
        ensure!(
            !is_ambiguous(hosts, path, query),
            "it is not clear where the password of the connection string ends: write `/` in it as %2F, and `?` as %3F"
        );
        let login = match login.split_once(':') {
            Some((user, password)) if !password.is_empty() => format!("{user}:{}", public.variable("PASSWORD")),
            _ => login.to_owned(),
        };
        let parameters: Vec<_> = query.split('&').map(|parameter| public.parameter(parameter)).collect();
        public.address = format!("{scheme}://{login}{hosts}{path}{}", parameters.join("&"));
        Ok(public)
    }

    /// A secret may also have its name within a value, as in `properties=SESSION_TOKEN:abc,REGION:x`.
    fn parameter(&mut self, parameter: &str) -> String {
        let Some((key, value)) = parameter.split_once('=') else {
            return parameter.to_owned();
        };
        if let Some(variable) = self.variable_if_secret(key.trim_start_matches('?')) {
            return format!("{key}={variable}");
        }
        let mut property = |property: &str| {
            let (name, _) = property.split_once(':').or_else(|| property.split_once("%3A"))?;
            Some(format!("{name}:{}", self.variable_if_secret(name)?))
        };
        let properties = value
            .split(',')
            .map(|text| property(text).unwrap_or_else(|| text.to_owned()));
        format!("{key}={}", Vec::from_iter(properties).join(","))
    }

    fn variable_if_secret(&mut self, name: &str) -> Option<String> {
        let name = name
            .to_uppercase()
            .replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        is_secret(&name).then(|| self.variable(&name))
    }

    fn variable(&mut self, name: &str) -> String {
        self.variables.insert(format!("DB_{name}"));
        format!("${{DB_{name}}}")
    }
}

/// Whether the parts look as they do when a password has been cut at a `/` or a `?`.
fn is_ambiguous(hosts: &str, path: &str, query: &str) -> bool {
    let has_odd_port = |host: &str| {
        let after_ipv6 = host.rsplit(']').next().unwrap_or(host);
        after_ipv6
            .split_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_err())
    };
    let has_odd_name = |parameter: &str| parameter.split('=').next().is_some_and(|name| name.contains('@'));
    let is_cut = hosts.split(',').any(has_odd_port) && query.contains('@');
    is_cut || path.contains('@') || query.split('&').any(has_odd_name)
}

#[cfg(test)]
mod tests {
    use super::Public;

    #[test]
    fn each_secret_becomes_a_variable_and_the_rest_stays() {
        for (address, public) in [
            ("db://u:p@ss:w@h:1/shop", "db://u:${DB_PASSWORD}@h:1/shop"),
            ("db://u:p@h/shop?app=a@b", "db://u:${DB_PASSWORD}@h/shop?app=a@b"),
            (
                "db://h:1/d?user=me@corp&password=p",
                "db://h:1/d?user=me@corp&password=${DB_PASSWORD}",
            ),
            (
                "db://h?sslPassword=a&pwd=b",
                "db://h?sslPassword=${DB_SSLPASSWORD}&pwd=${DB_PWD}",
            ),
            (
                "db://h/?how=A_TOKEN%3At,B:c&app=token",
                "db://h/?how=A_TOKEN:${DB_A_TOKEN},B:c&app=token",
            ),
            (
                "db://h?apikey=k&authSource=a",
                "db://h?apikey=${DB_APIKEY}&authSource=a",
            ),
            ("db://u@[::1]:1,h/shop", "db://u@[::1]:1,h/shop"),
            ("a:b@c.json", "a:b@c.json"),
        ] {
            assert_eq!(Public::of(address).unwrap().address, public);
        }
    }

    #[test]
    fn a_password_whose_end_is_unclear_is_refused() {
        for address in ["db://u:p/w@h/shop", "db://u:12?w@h/shop", "db://u:p?a=b@h/shop"] {
            assert!(Public::of(address).is_err(), "{address}");
        }
    }
}
