use std::str::FromStr;

#[derive(Debug, PartialEq, Eq)]
pub struct Partition {
    pub id: &'static str,
    pub dns_suffix: &'static str,
    region_prefix: &'static str,
    home_region: &'static str,
}

const fn partition(
    id: &'static str,
    dns_suffix: &'static str,
    region_prefix: &'static str,
    home_region: &'static str,
) -> Partition {
    Partition {
        id,
        dns_suffix,
        region_prefix,
        home_region,
    }
}

static COMMERCIAL: Partition = partition("aws", "amazonaws.com", "", "us-east-1");
static OTHERS: [Partition; 7] = [
    partition("aws-us-gov", "amazonaws.com", "us-gov-", "us-gov-west-1"),
    partition("aws-cn", "amazonaws.com.cn", "cn-", "cn-north-1"),
    partition("aws-eusc", "amazonaws.eu", "eusc-", "eusc-de-east-1"),
    partition("aws-iso", "c2s.ic.gov", "us-iso-", "us-iso-east-1"),
    partition("aws-iso-b", "sc2s.sgov.gov", "us-isob-", "us-isob-east-1"),
    partition("aws-iso-e", "cloud.adc-e.uk", "eu-isoe-", "eu-isoe-west-1"),
    partition("aws-iso-f", "csp.hci.ic.gov", "us-isof-", "us-isof-south-1"),
];

/// The regions open by December 2022. The list is closed, so every future region gets an access
/// control.
const WITH_ORIGIN_IDENTITIES: &str = "af-south-1 ap-east-1 ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-south-1 \
    ap-south-2 ap-southeast-1 ap-southeast-2 ap-southeast-3 ca-central-1 eu-central-1 eu-central-2 eu-north-1 \
    eu-south-1 eu-south-2 eu-west-1 eu-west-2 eu-west-3 me-central-1 me-south-1 sa-east-1 us-east-1 us-east-2 \
    us-west-1 us-west-2";

/// With the above, those in IAM's table of where it records the use of roles. Any other counts as
/// having no record.
const ALSO_WITH_RECORDS_OF_USE: [&str; 4] = [
    "ap-southeast-4",
    "il-central-1",
    "us-gov-east-1",
    "us-gov-west-1",
];

impl Partition {
    pub fn named(id: &str) -> Option<&'static Self> {
        Self::all().find(|partition| partition.id == id)
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        OTHERS.iter().chain([&COMMERCIAL])
    }

    /// A region that reaches this partition's IAM.
    pub fn home_region(&self) -> Region {
        Region(self.home_region.into())
    }

    /// China has the API too, but its default domains serve nothing.
    pub fn has_cloudfront(&self) -> bool {
        *self == COMMERCIAL
    }
}

checked_text!(Region);

impl Default for Region {
    fn default() -> Self {
        COMMERCIAL.home_region()
    }
}

impl Region {
    pub fn partition(&self) -> &'static Partition {
        OTHERS
            .iter()
            .find(|partition| self.starts_with(partition.region_prefix))
            .unwrap_or(&COMMERCIAL)
    }

    pub fn has_origin_identities(&self) -> bool {
        WITH_ORIGIN_IDENTITIES
            .split(' ')
            .any(|region| region == self.0)
    }

    pub fn records_use_of_roles(&self) -> bool {
        self.has_origin_identities() || ALSO_WITH_RECORDS_OF_USE.contains(&&**self)
    }
}

impl FromStr for Region {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
        let is_number =
            |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
        match text.rsplit_once('-') {
            Some((area, number))
                if area.contains('-') && area.split('-').all(is_word) && is_number(number) =>
            {
                Ok(Self(text.into()))
            }
            _ => Err("expected an AWS region, such as eu-central-1".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_know_their_partition_and_origin_access() {
        for (region, id, suffix, identities) in [
            ("eu-central-2", "aws", "amazonaws.com", true),
            ("ap-southeast-4", "aws", "amazonaws.com", false),
            ("us-gov-east-1", "aws-us-gov", "amazonaws.com", false),
            ("cn-northwest-1", "aws-cn", "amazonaws.com.cn", false),
            ("eusc-de-east-1", "aws-eusc", "amazonaws.eu", false),
        ] {
            let region: Region = region.parse().unwrap();
            let partition = region.partition();
            assert_eq!(
                (
                    partition.id,
                    partition.dns_suffix,
                    region.has_origin_identities()
                ),
                (id, suffix, identities)
            );
        }
    }

    #[test]
    fn only_known_regions_have_a_record_of_use() {
        for (region, expected) in [
            ("eu-west-1", true),
            ("il-central-1", true),
            ("us-gov-west-1", true),
            ("ca-west-1", false),
            ("ap-southeast-5", false),
            ("cn-north-1", false),
            ("xx-future-1", false),
        ] {
            assert_eq!(
                region.parse::<Region>().unwrap().records_use_of_roles(),
                expected,
                "{region}"
            );
        }
    }

    #[test]
    fn zones_and_typos_are_not_regions() {
        for text in [
            "",
            "us-east-1a",
            "US-EAST-1",
            "useast1",
            "us-1",
            "us--1",
            "us-east-1/x",
        ] {
            assert!(text.parse::<Region>().is_err(), "{text}");
        }
    }
}
