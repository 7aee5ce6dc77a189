import mvformula as mv
from models.call import Call

MODELS = {
    "lm": Call("lm", "a ~ b * g + log(c)"),
    "mlm": Call("lm", "cbind(a, d) ~ b + g"),
    "aov": Call("aov", "a ~ b + g", refuses=("model_tables",)),
    "manova": Call("manova", "cbind(a, d) ~ b + g", needs_two_columns=True),
}

TRANSFORMS = "a ~ poly(b, 2) + ns(c, 2) + bs(d, 4) + scale(e) + cut(b, 2) + C(g, contr.sum)"
TRANSFORMS += " + as.numeric(factor(two))"
RESULTS = {
    "transforms": lambda d: mv.lm(TRANSFORMS, d, weights="e", subset="g != 'none'"),
    "step": lambda d: MODELS["lm"](d).step(trace=False),
    "lm_summary": lambda d: MODELS["lm"](d).summary(type="HC3"),
    "summaries": lambda d: MODELS["mlm"](d).summary(),
    "comparison": lambda d: mv.compare(MODELS["lm"](d), MODELS["aov"](d), conf_int=True),
    "anova": lambda d: MODELS["lm"](d).anova(),
    "boxcox": lambda d: MODELS["lm"](d).boxcox(),
    "tukey_hsd": lambda d: MODELS["aov"](d).tukey_hsd("g"),
    "linear_hypothesis": lambda d: MODELS["lm"](d).linear_hypothesis("b = 1"),
    "multivariate_hypothesis": lambda d: MODELS["manova"](d).linear_hypothesis("b = 0"),
    "manova_summary": lambda d: MODELS["manova"](d).summary(),
}
OTHERS = {"compare"}
