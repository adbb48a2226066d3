//! Corrects the commit dates that a wrong clock produced.

use chrono::NaiveDate;

/// Maps the commit dates of a first-parent chain, oldest first, to dates that are ascending and not after `today`.
/// Returns `None` if every date is after `today`.
pub fn correct_dates(dates: &[NaiveDate], today: NaiveDate) -> Option<Vec<NaiveDate>> {
    let first_valid_date = *dates.iter().find(|date| **date <= today)?;
    let mut corrected: Vec<NaiveDate> = Vec::with_capacity(dates.len());
    for (index, &date) in dates.iter().enumerate() {
        let parent_date = corrected.last().copied();
        let lower_bound = parent_date.unwrap_or(NaiveDate::MIN);
        // A child that predates the parent as well has a wrong date itself.
        let child_date = dates.get(index + 1).filter(|child| **child >= lower_bound);
        corrected.push(if date > today {
            // The earliest possible date, so that no age is underestimated.
            parent_date.unwrap_or(first_valid_date)
        } else {
            date.min(*child_date.unwrap_or(&date)).max(lower_bound)
        });
    }
    Some(corrected)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_dates_are_bounded_by_adjacent_commits() {
        let to_dates = |days: &[u32]| {
            Vec::from_iter(
                days.iter()
                    .flat_map(|day| NaiveDate::from_yo_opt(2027, *day)),
            )
        };
        let today = to_dates(&[100])[0];
        let cases: [(&[u32], &[u32]); 5] = [
            (&[10, 20, 100], &[10, 20, 100]),
            (&[10, 300, 301, 50], &[10, 10, 10, 50]),
            (&[300, 301, 50], &[50, 50, 50]),
            (&[10, 90, 20, 95], &[10, 20, 20, 95]),
            (&[10, 20, 1, 30], &[10, 20, 20, 30]),
        ];
        for (days, expected) in cases {
            let actual = correct_dates(&to_dates(days), today);
            assert_eq!(actual, Some(to_dates(expected)), "{days:?}");
        }
        assert_eq!(correct_dates(&to_dates(&[101, 300]), today), None);
    }
}
