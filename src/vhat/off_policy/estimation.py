"""Each method, applied to a study."""

from dataclasses import replace

import numpy as np

from vhat.errors import InputError
from vhat.inference.off_policy.blend import blended
from vhat.inference.off_policy.fitted_model import FittedModel
from vhat.inference.off_policy.fitted_q import fitted_q
from vhat.inference.off_policy.policies import Study
from vhat.inference.off_policy.weights import support
from vhat.methods.auto import Auto
from vhat.methods.batch_td import BatchTD
from vhat.methods.importance_sampling import ImportanceSampling
from vhat.methods.mc import MC
from vhat.methods.method import Method
from vhat.methods.n_step_td import NStepTD
from vhat.methods.td import TD
from vhat.off_policy.answer import Answer
from vhat.off_policy.method import Reweighting
from vhat.off_policy.n_step_td import learned
from vhat.results.estimate import Estimate


def check(method: Method) -> None:
    """Refuse a method that has no off-policy form."""
    if not (isinstance(method, Auto | Reweighting | TD | NStepTD) or (isinstance(method, BatchTD) and not method.lam)):
        raise InputError(
            f"{method} estimates only the policy that gathered the experience. For another, use Auto, "
            "ImportanceSampling, DoublyRobust, BatchTD with lam = 0, TD or NStepTD."
        )


def estimated(method: Method, study: Study) -> tuple[Estimate, Answer | None]:
    """The estimate, and from a batch method the numbers behind it."""
    if study.on_policy:  # A model would take the counted frequencies for the policy itself, and so be too sure.
        method = ImportanceSampling()
    fitted = FittedModel(study, study.counts)
    fitted.require_finite_values()
    diagnostics = support(fitted)
    if isinstance(method, TD | NStepTD):
        return study.described(learned(method, study), diagnostics), None
    if isinstance(method, Auto):
        answer, verdict, test, free = blended(fitted)
        estimate = answer.estimate(method, fitted, replace(diagnostics, model_free=free))
        return replace(estimate, markov=test).explained(verdict), answer
    if isinstance(method, Reweighting):
        answer = method.answer(fitted)
        if (
            isinstance(method, ImportanceSampling)
            and study.census.cut
            and np.allclose(study.ratios(study.log), 1, 0, 1e-12)
        ):
            # The policies are the same, so cut returns can be completed as MC does it, without a model.
            plain = MC().estimate(study.log, study.question)
            return replace(study.described(plain, diagnostics), method=str(method)), answer
    else:
        answer = fitted_q(fitted).widened(fitted, fitted.exposure_by_cell(fitted.missing))
    return answer.estimate(method, fitted, diagnostics), answer
