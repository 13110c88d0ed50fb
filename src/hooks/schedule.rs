//! When a scheduled action is due.

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::{Handler, Problem};

pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
    pub pattern: String,
    pub timezone: String,
}

impl Schedule {
    pub fn of(action: &Handler) -> Result<Self, Problem> {
        let hint = "Write minute, hour, day, month and weekday in quotes, as in \"0 8 * * MON\".";
        let pattern = action.schedule.clone().ok_or_else(|| Problem::invalid("`schedule` is missing", hint))?;
        let cron = pattern
            .parse()
            .map_err(|error| Problem::invalid(format!("{pattern:?} is not a schedule: {error}"), hint))?;
        let timezone = action.timezone.clone().unwrap_or_else(|| "UTC".to_owned());
        let zone = TimeZone::get(&timezone).map_err(|_| {
            Problem::invalid(format!("there is no time zone {timezone:?}"), "Use an IANA name, such as Europe/Paris.")
        })?;
        Ok(Self { cron, zone, pattern, timezone })
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron
            .find_next_occurrence(&time.to_zoned_datetime(self.zone.clone()), false)
            .ok()
            .map(|next| next.timestamp())
    }

    pub fn latest_until(&self, time: Timestamp) -> Option<Timestamp> {
        self.cron
            .find_previous_occurrence(&time.to_zoned_datetime(self.zone.clone()), true)
            .ok()
            .map(|last| last.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daily_time_comes_once_on_the_days_that_clocks_change() {
        let action = "{name: a, event: scheduled_run, schedule: '30 2 * * *', timezone: Europe/Paris}";
        let schedule = Schedule::of(&serde_yaml::from_str(action).unwrap()).unwrap();
        let following = |start: &str| {
            let times = std::iter::successors(start.parse().ok(), |&time| schedule.next_after(time)).skip(1).take(2);
            Vec::from_iter(
                times.inspect(|&time| assert_eq!(schedule.latest_until(time), Some(time))).map(|time| time.to_string()),
            )
        };
        assert_eq!(following("2027-03-27T12:00:00Z"), ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]);
        assert_eq!(following("2027-10-30T12:00:00Z"), ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]);
    }
}
