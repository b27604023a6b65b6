"""Support vector machines."""

lazy from fenlei.svm.linear_svc import LinearSVC
lazy from fenlei.svm.svc import SVC
lazy from fenlei.svm.svr import SVR

__all__ = ["SVC", "SVR", "LinearSVC"]
