//! The source of the current date and time.

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};

/// The time of an evaluation. `date` differs from `instant` on a server with a pinned date.
#[derive(Debug, Clone, Copy)]
pub struct EvaluationTime {
    pub date: NaiveDate,
    pub instant: DateTime<Utc>,
}

/// The system clock, optionally shifted or pinned to a date for a simulation.
#[derive(Debug, Clone, Copy)]
pub enum Clock {
    /// The system clock plus this offset.
    Running(TimeDelta),
    Pinned(NaiveDate),
}

impl Clock {
    pub const SYSTEM: Self = Self::Running(TimeDelta::zero());

    pub fn starting_at(instant: DateTime<Utc>) -> Self {
        Self::Running(instant - Utc::now())
    }

    /// `Pinned` fixes only `date`. `instant` still advances, so thaws expire.
    pub fn now(self) -> EvaluationTime {
        match self {
            Self::Running(offset) => {
                let instant = Utc::now() + offset;
                EvaluationTime {
                    date: instant.date_naive(),
                    instant,
                }
            }
            Self::Pinned(date) => EvaluationTime {
                date,
                instant: Utc::now(),
            },
        }
    }

    pub fn today(self) -> NaiveDate {
        self.now().date
    }

    /// The warning for a shifted or pinned clock, or `None` for the system clock.
    pub fn format_warning(self) -> Option<String> {
        match self {
            Self::Running(offset) if offset.is_zero() => None,
            Self::Running(_) => Some(format!(
                "THE CLOCK IS SHIFTED: this server's date is {}",
                self.today()
            )),
            Self::Pinned(date) => Some(format!(
                "THE CLOCK IS PINNED to {date}: nothing will expire on this server"
            )),
        }
    }
}
