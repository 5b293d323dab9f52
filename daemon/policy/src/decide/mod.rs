//! From a finished analysis to a judgement: weigh each effect, assess the whole, and report it.

mod assess;
mod at_risk;
mod concern;
mod matching;
mod openings;
mod placement;
mod report;
mod weigh;

use crate::analysis::Analysis;
use crate::judgement::Judgement;

use self::matching::Matcher;

pub(crate) fn judgement(analysis: &Analysis<'_>) -> Judgement {
    let matcher = Matcher::new(analysis);
    let concerns = weigh::concerns(analysis);
    let assessment = assess::assess(&matcher, concerns);
    report::judgement(&matcher, assessment)
}
