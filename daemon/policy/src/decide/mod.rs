//! From a finished analysis to a judgement: weigh each effect, assess the whole, and report it.

mod answers;
mod assess;
mod at_risk;
mod concern;
mod matching;
mod offers;
mod openings;
mod permissions;
mod placement;
mod remote;
mod report;
mod weigh;

use crate::analysis::Analysis;
use crate::judgement::Judgement;

use self::matching::Matcher;

pub(crate) fn judgement(analysis: &Analysis<'_>) -> Judgement {
    let matcher = Matcher::new(analysis);
    let mut concerns = weigh::concerns(analysis);
    permissions::assign(analysis, &mut concerns);
    let assessment = assess::assess(&matcher, concerns);
    report::judgement(&matcher, assessment)
}
