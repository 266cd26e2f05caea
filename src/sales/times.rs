//! Reads opening and closing times without ever guessing a zone or an hour.

use jiff::{
    Timestamp,
    fmt::temporal::{DateTimeParser, Pieces},
    tz::{Disambiguation, TimeZone},
};

const AMBIGUOUS: &str = "a clock change skips or repeats that hour there; give the time with an offset";

/// An instant from a time with an offset, with a `[zone]`, or local to the sale's `zone`.
pub fn instant(text: &str, zone: Option<&TimeZone>) -> Result<Timestamp, String> {
    let unreadable = || "must be a time such as \"2027-03-01T10:00:00+01:00\"".to_owned();
    let pieces = Pieces::parse(text).map_err(|_| unreadable())?;
    let local = pieces.date().to_datetime(pieces.time().ok_or_else(unreadable)?);
    let instant = if pieces.time_zone_annotation().is_some() {
        let parser = DateTimeParser::new().disambiguation(Disambiguation::Reject);
        parser.parse_zoned(text).map_err(|error| error.to_string())?.timestamp()
    } else if pieces.offset().is_some() {
        text.parse().map_err(|_| unreadable())?
    } else {
        let zone = zone.ok_or("has no zone: add an offset such as +01:00, or set the sale's timezone")?;
        zone.to_ambiguous_timestamp(local).unambiguous().map_err(|_| AMBIGUOUS)?
    };
    (instant >= Timestamp::UNIX_EPOCH).then_some(instant).ok_or_else(|| "must not be before 1970".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_or_a_zone_settles_the_instant() {
        let berlin = TimeZone::get("Europe/Berlin").unwrap();
        for (text, zone) in [
            ("2027-03-01T10:00:00+01:00", None),
            ("2027-03-01T10:00[Europe/Berlin]", None),
            ("2027-03-01 10:00", Some(&berlin)),
            ("2027-03-01T09:00:00Z", Some(&berlin)),
        ] {
            assert_eq!(instant(text, zone).unwrap().to_string(), "2027-03-01T09:00:00Z", "{text}");
        }
    }

    #[test]
    fn a_time_that_could_mean_two_instants_or_none_is_refused() {
        let berlin = TimeZone::get("Europe/Berlin").unwrap();
        assert!(instant("2027-03-01T10:00:00", None).unwrap_err().contains("no zone"));
        for text in ["2027-03-28T02:30", "2027-10-31T02:30", "2027-10-31T02:30[Europe/Berlin]", "2027-03-01"] {
            assert!(instant(text, Some(&berlin)).is_err(), "{text}");
        }
    }
}
