//! A stacked bar chart in SVG. Horizontal coordinates are percentages, so the chart stretches and
//! its text does not.

use askama::Template;
use strum::Display;

use crate::ledger::entry::ExpiryState;

/// Keeps a count of 1 visible beside thousands.
const MIN_SEGMENT_HEIGHT: usize = 3;
/// The space above the tallest bar, for its total.
const TOP_MARGIN: usize = 24;
/// The width of a bar as a fraction of its slot.
const BAR_WIDTH_RATIO: f32 = 0.7;

#[derive(Template)]
#[template(path = "bar_chart.html")]
pub struct BarChart {
    /// The accessible name.
    pub description: String,
    /// The height of the tallest bar, in pixels.
    pub max_bar_height: usize,
    /// With fewer bars than this, the remaining slots stay empty.
    pub min_slot_count: usize,
    pub shows_zero_totals: bool,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    /// The label and the year are two lines under the bar. Either may be empty.
    pub label: String,
    pub year: String,
    pub label_visibility: LabelVisibility,
    /// From bottom to top.
    pub segments: Vec<Segment>,
}

/// Where a bar's label, year and total are shown. It is displayed as a CSS class.
#[derive(Clone, Copy, PartialEq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum LabelVisibility {
    Always,
    WideScreen,
    Never,
}

pub struct Segment {
    /// Selects the color.
    pub state: ExpiryState,
    pub count: usize,
    pub tooltip: String,
}

struct BarLayout<'a> {
    bar: &'a Bar,
    center: f32,
    width: f32,
    /// The total is drawn above this `y`.
    top: usize,
    /// Each non-empty segment, with its `y` and its height.
    rectangles: Vec<(&'a Segment, usize, usize)>,
}

impl Bar {
    fn sum_counts(&self) -> usize {
        self.segments.iter().map(|segment| segment.count).sum()
    }
}

impl BarChart {
    fn get_baseline(&self) -> usize {
        TOP_MARGIN + self.max_bar_height
    }

    fn compute_layout(&self) -> Vec<BarLayout<'_>> {
        let max_total = self.bars.iter().map(Bar::sum_counts).fold(1, Ord::max);
        let slot_width = 100.0 / self.bars.len().max(self.min_slot_count) as f32;
        let mut layouts = Vec::new();
        for (index, bar) in self.bars.iter().enumerate() {
            let mut top = self.get_baseline();
            let mut rectangles = Vec::new();
            for segment in bar.segments.iter().filter(|segment| segment.count > 0) {
                let height =
                    (segment.count * self.max_bar_height / max_total).max(MIN_SEGMENT_HEIGHT);
                top -= height;
                rectangles.push((segment, top, height));
            }
            layouts.push(BarLayout {
                bar,
                center: (index as f32 + 0.5) * slot_width,
                width: slot_width * BAR_WIDTH_RATIO,
                top,
                rectangles,
            });
        }
        // Where bars are too narrow for a label each, a total extends over the adjacent bars.
        for index in 0..layouts.len() {
            let adjacent = layouts.iter().take(index + 2).skip(index.saturating_sub(1));
            let unlabeled = adjacent.filter(|it| it.bar.label_visibility == LabelVisibility::Never);
            let tops = unlabeled.filter_map(|it| it.rectangles.last().map(|(_, y, _)| *y));
            layouts[index].top = tops.fold(layouts[index].top, Ord::min);
        }
        layouts
    }
}
