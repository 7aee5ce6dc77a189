import mvformula as mv
from models.call import BY_ROW, IN_MEMORY, Call

CURVE = "a ~ exp(k + p * log(b))"
MODELS = {
    "nls": Call(
        "nls", CURVE, {"start": {"k": 1, "p": 0}}, one_column=CURVE, refuses=("anova",), **BY_ROW
    ),
    "regsubsets": Call("regsubsets", "a ~ b + c + d + g"),
    "roc": Call("roc", "two ~ a + b", holds_rows=True, **IN_MEMORY),
    "roc_test": Call("roc_test", "two ~ a + b", needs_two_columns=True, plots=False, **IN_MEMORY),
}
RESULTS = {
    "cross_validation": lambda data: mv.lda("g ~ a + b", data).cross_validate(3, seed=1),
}
