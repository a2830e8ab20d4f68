"""Lines of NumPy code, and the inputs that their names stand for."""

import re

import numpy as np
import scipy


def wave(*shape, dtype=float):
    steps = np.arange(int(np.prod(shape))).reshape(shape)
    return ((steps * 37 % 101 - 50) / 8).astype(dtype)


INPUTS = {
    "x": lambda: wave(12),
    "y": lambda: wave(24)[::-2],
    "h": lambda: wave(12, dtype=np.float32),
    "half": lambda: wave(12, dtype=np.float16),
    "swapped": lambda: wave(12, dtype=">f8"),
    "holes": lambda: np.where(wave(6, 7) > 4, np.nan, wave(6, 7)),
    "big": lambda: wave(90, 80),
    "long": lambda: wave(5000),
    "z": lambda: wave(12) + 1j * wave(12)[::-1],
    "k": lambda: np.arange(12) * 5 % 7,
    "u": lambda: (np.arange(12) * 23).astype(np.uint8),
    "m": lambda: wave(12) > 0,
    "A": lambda: wave(6, 7),
    "F": lambda: np.asfortranarray(wave(6, 7)),
    "S": lambda: wave(6, 6) @ wave(6, 6).T + 9 * np.eye(6),
    "T": lambda: wave(7, 5, 6).transpose(1, 2, 0),
    "P": lambda: wave(6, 3),
    "v": lambda: np.array([1.0, -2.0, 0.5]),
    "w": lambda: np.array([3.0, 1.0, 2.0]),
    "o": lambda: np.array(1.5),
    "days": lambda: np.datetime64("2001-03-04") + np.arange(12).astype("m8[D]"),
    "rec": lambda: np.ones(12, [("tag", "u1"), ("x", "f8")]),
    "n": lambda: 3,
    "j": lambda: np.int64(2),
    "t": lambda: 0.75,
    "s": lambda: np.float32(1.25),
    "c": lambda: 1 - 2j,
    "yes": lambda: True,
    "rng": lambda: np.random.default_rng(5),
    "sparse": lambda: scipy.sparse.csr_matrix(np.eye(12) * 3 + np.eye(12, k=1)),
    "wide": lambda: scipy.sparse.coo_array(wave(5, 12, dtype=np.float32)),
    "spline": lambda: scipy.interpolate.CubicSpline(np.arange(12), wave(12)),
    "broken": lambda: scipy.interpolate.interp1d(np.arange(12), wave(12)),
    "prior": lambda: scipy.stats.gamma(2.0, scale=3),
    "legacy": lambda: np.random.RandomState(5),
}


def names_in(source):
    return sorted(INPUTS.keys() & set(re.findall(r"\w+", source)))


def inputs_of(source):
    return lambda: {name: INPUTS[name]() for name in names_in(source)}


def lines(text):
    return [line.strip() for row in text.strip().splitlines() for line in row.split(" ;; ")]


# These must become core operations, with no library call.
NATIVE = lines("""
    t + n ;; n / 2 ;; yes + yes ;; n ** -1 ;; n ** 2 ;; t ** 0.5 ;; c * t ;; n // t ;; -n ;; not t
    n << 70 ;; yes & yes ;; abs(c) ;; divmod(n, 2) ;; round(t) ;; round(t, 1) ;; round(s)
    pow(t, 2) ;; math.sqrt(t) ;; math.floor(s) ;; math.hypot(t, n) ;; math.log(t, 2)
    math.isnan(s) ;; math.atanh(t) ;; math.sqrt(o) ;; int(t) ;; float(s) ;; float(o)
    complex(t, n) ;; bool(x[:1]) ;; c * x[0] ;; x[0] * c ;; c == x[0] ;; t * x[1] ;; s * t ;; s + j
    j ** 2 ;; j / n ;; m[0] + m[1] ;; c.real * z[1].imag ;; x[1].real ;; t.imag ;; x.item(2)
    k[3].item() ;; operator.index(j) ;; np.float32(t) ;; np.uint8(n) ;; np.float64(k)
    np.int32([1, n]) ;; s.astype(np.int8) ;; np.sqrt(2) ;; np.exp(-t) ;; np.add(n, n)
    np.less(n, 4) ;; np.prod((2, 3)) ;; np.log(0.0) ;; h * t ;; h * x[0] ;; u + 10 ;; u < 300
    u < n ;; u / u ;; np.sqrt(u) ;; m + m ;; ~m ;; o + o ;; x ** 2 ;; x ** 0.5 ;; x ** -1 ;; x ** 3
    m ** 2 ;; m ** n ;; k ** 0.5 ;; 2 ** x ;; x ** t ;; half * 0.1 ;; swapped + swapped ;; z * 1j
    abs(z) ;; F + A ;; F * 2 ;; T + 1 ;; 1 / x[:, None] ;; v + [1, 2, t]
    np.add(k, k, dtype=float) ;; np.sqrt(x, dtype=np.float32) ;; divmod(x, 2) ;; x += y
    x[1:] += x[:-1] ;; h *= x ;; u += 200 ;; A[:, 1] /= 3 ;; x[n] -= t ;; k[k] += 1 ;; o += 1
    np.multiply(x, y, x) ;; np.sin(x, out=h) ;; np.add(1, 2, out=(k,)) ;; swapped += 1 ;; x **= 2
    np.divide(x, k, out=np.zeros_like(x), where=k != 0) ;; scipy.special.erf(h)
    operator.contains(k, 3) ;; x[n] ;; x[-1] ;; x[j] ;; x[1:n] ;; x[::-1] ;; x[j:] ;; A[1]
    A[1, 2] ;; A[..., 1] ;; o[()] ;; o[...] ;; A[None, :, None, 2] ;; T[1, ..., ::2] ;; x[2, ...]
    x[:0] ;; x[np.s_[1:4]] ;; days[1:] ;; x[m] ;; x[k] ;; x[[1, 2]] ;; x[[]] ;; A[A > 0] ;; A[m[:6]]
    A[:, k] ;; A[k[:2], k[1:3]] ;; A[:, m[:7]] ;; T[1, :, k] ;; T[:, 1, k]
    T[[0, 1], None, [1, 2]] ;; T[..., k] ;; A[np.ix_([0, 2], k)] ;; x[m] + y[m]
    a = x[m]; m[:] = True; (a, x[m]) ;; A[np.arange(6), k[:6]] ;; A[[[0], [1]], [2, 3]] ;; x[1] = n
    k[1] = t ;; x[:] = y ;; A[1] = 0 ;; P[0] = [t, 1, n] ;; P[:, :] = v ;; x[...] = o ;; x[m] = 0
    x[m] = x[m] * y[m] ;; A[k[:2], 1] = t ;; x[:3] = v[None] ;; x.fill(t) ;; np.copyto(x, h)
    np.take(x, k) ;; F.take(k, axis=1) ;; np.take(A, 9) ;; np.take_along_axis(A, k[:6, None], 1)
    np.put_along_axis(A, k[:6, None], 9.0, 1) ;; np.fill_diagonal(S, 0) ;; np.zeros(n)
    np.ones((n, j), int) ;; np.zeros([2, n], order="F") ;; np.ndarray(n).shape ;; np.zeros(())
    np.full(n, t) ;; np.full((2, 2), 7) ;; np.full(2, 1.5, int) ;; np.full(n, np.inf, np.float32)
    np.zeros_like(F) ;; np.ones_like(T, dtype=bool) ;; np.full_like(k, 3) ;; np.zeros_like(t)
    np.zeros_like(F, shape=(2, 3)) ;; np.zeros(A.shape, A.dtype) ;; np.ones_like(F, order="C")
    np.array([t, n, s]) ;; np.array([[1, n], [j, 0]]) ;; np.array([s, t]) ;; np.array([])
    np.array(t) ;; np.array([x, y]) ;; np.array([k, h]) ;; np.array(F) ;; np.asarray(x)
    np.asarray(k, float) ;; np.array([t, 1], dtype=np.float32) ;; F.copy() ;; np.copy(F)
    F.astype(int) ;; x.astype(float, copy=False) ;; np.ascontiguousarray(x + 1) ;; np.arange(n)
    np.arange(1, 9, n) ;; np.arange(len(x), dtype=float) ;; np.eye(n)
    np.eye(2, 4, k=1, dtype=int) ;; np.identity(n) ;; np.triu(F, 1) ;; np.tril(T, -n) ;; np.diag(v)
    np.mgrid[0:n, 1:4] ;; np.mgrid[:n] ;; np.ogrid[:n, :2] ;; np.indices((2, n))
    np.meshgrid(x, v) ;; np.meshgrid(k, v, w, indexing="ij")
    (A.shape, A.size, A.ndim, A.nbytes, len(A), np.size(A, 1))
    (np.result_type(h, t), np.iscomplexobj(z), np.isscalar(t), np.finfo(h.dtype).eps, np.ndim(t))
    x.sum() ;; u.sum() ;; m.sum() ;; F.sum(0) ;; T.sum(axis=(0, -1), keepdims=True) ;; k.mean()
    np.sum(t) ;; np.prod(h, dtype=float) ;; A.min(1) ;; np.max(T, axis=1) ;; A.argmax()
    np.argmin(A, 0, keepdims=True) ;; m.any() ;; np.all(A > 0, axis=0) ;; np.sum([x, y], axis=0)
    np.mean([t, s]) ;; np.ptp(A, 0) ;; x.cumsum() ;; np.cumsum(u) ;; F.cumprod(1) ;; A.cumsum()
    np.maximum.accumulate(x) ;; np.add.reduce(A) ;; np.logical_and.reduce([m, ~m])
    np.count_nonzero(k) ;; np.count_nonzero(A, axis=1) ;; np.trace(S) ;; x.var() ;; h.std(ddof=1)
    np.std(F, 0) ;; k.std() ;; np.var(T, axis=(0, 2), keepdims=True) ;; x[m].std() ;; np.average(x)
    np.average(x, weights=y * y) ;; np.nansum(holes, 1) ;; np.nanmean(holes, axis=0)
    np.nanmax(holes) ;; np.nanmin(holes, 1) ;; np.nanprod(holes) ;; np.nanmean(h)
    np.linalg.norm(x) ;; np.linalg.norm(F) ;; np.linalg.norm(A, axis=1, keepdims=True)
    np.linalg.norm(k) ;; np.linalg.norm(h, 1) ;; np.linalg.norm(x, np.inf)
    np.linalg.norm(A, "fro") ;; np.squeeze(A[None]) ;; x.reshape(3, 4) ;; y.reshape(-1, n)
    np.reshape(F, (7, 6)) ;; x.reshape(-1, 1) ;; x[:1].reshape(()) ;; np.zeros((2, n)).ravel()
    F.flatten() ;; (F + 1).ravel() ;; (A + 1).T.ravel() ;; A.T ;; x.T ;; T.transpose(1, 0, 2)
    np.transpose(T) ;; T.mT ;; np.swapaxes(T, 0, -1) ;; np.moveaxis(T, 0, -1)
    np.expand_dims(A, (0, 2)) ;; A[:, None].squeeze(1) ;; np.atleast_2d(x) ;; np.atleast_1d(t, x)
    np.atleast_3d(A) ;; np.atleast_3d(x) ;; np.flip(A) ;; np.fliplr(A) ;; np.split(x, [2, n])
    np.hsplit(A, [1]) ;; np.unstack(P, axis=1) ;; np.concatenate([x, k])
    np.concatenate((F, F), axis=1) ;; np.concatenate([A, x], axis=None) ;; np.concatenate(([0], x))
    np.stack([x, y], axis=-1) ;; np.stack([F, F]) ;; np.stack([t, s]) ;; np.hstack([x, t])
    np.hstack((A, P)) ;; np.vstack([x, y]) ;; np.dstack([A, F]) ;; np.column_stack([x, k])
    np.append(h, t) ;; np.roll(x, n) ;; np.roll(F, -1, axis=0) ;; np.roll(A, (1, 9), (0, 1))
    np.roll(x, 0) ;; np.repeat(x, n) ;; F.repeat(2, axis=1) ;; np.repeat(t, 2) ;; np.pad(x, n)
    np.pad(F, ((1, 2), (0, 1))) ;; np.pad(k, 1, constant_values=2.5) ;; np.pad(A, (2, 1), "edge")
    np.pad(T, 2, mode="wrap") ;; np.pad(A, ((0, 2), (3, 0)), "reflect")
    np.pad(A, ((2, 0), (0, 1)), "wrap") ;; np.pad(x, 2, "symmetric") ;; np.diff(x)
    np.diff(F, 2, axis=0) ;; np.diff(m) ;; np.trapezoid(x, y) ;; np.trapezoid(A, dx=t, axis=0)
    x @ y ;; A @ F.T ;; v @ P.T ;; T @ A[0] ;; A[0, :6] @ T ;; np.dot(k, h) ;; A.dot(A[0])
    np.matmul(S, A) ;; np.vdot(z, z) ;; np.inner(A, F) ;; np.outer(A, v) ;; np.subtract.outer(x, k)
    np.cross(v, w) ;; np.cross(P, v) ;; np.tensordot(T, A) ;; np.tensordot(T, S, axes=(1, 0))
    np.tensordot(A, F) ;; np.linalg.vecdot(A, F) ;; np.einsum("i,i", x, y)
    np.einsum("ij,ij->i", A, F) ;; np.einsum("i,j->ji", v, k) ;; np.einsum("ij->j", F)
    np.einsum("...j,j", T, A[0]) ;; np.einsum("ijk,jk,jk->ki", T, A, F) ;; np.einsum("i,i->", u, u)
    np.where(m, h, 0) ;; np.where(t > 0, 1, 2.0) ;; np.where(F, F, t) ;; np.clip(x, -1, t)
    u.clip(-5, 100) ;; np.clip(k, 0.5, None) ;; np.clip(t, 0, 1) ;; x.clip(min=0)
    np.clip(x, y, 3, out=x) ;; np.round(x) ;; h.round(1) ;; np.round(F, -1) ;; np.round(t, 1)
    z.conj() ;; x.conj() ;; x.real ;; np.angle(c) ;; np.isclose(x, y)
    np.isclose(h, 0.125, atol=t) ;; np.allclose(k, x) ;; np.isclose(x[0], 1)
    np.nan_to_num(holes / 0) ;; np.nan_to_num(s, nan=1) ;; np.polyval([1, t, 2], h)
    scipy.special.softmax(F, 1) ;; scipy.special.logsumexp(F, axis=0)
    scipy.special.logsumexp(np.log(x * 0)) ;; scipy.special.log_softmax(holes, 1)
    scipy.special.logsumexp(holes, 1, keepdims=True) ;; scipy.special.logsumexp(h)
    np.nan_to_num(holes, copy=False) ;; scipy.stats.norm.pdf(x, t, y)
    scipy.stats.norm.logpdf(t, scale=n) ;; scipy.stats.norm.cdf(x) ;; scipy.stats.norm.sf(k, 1, t)
    np.select([A > 1, F < 0], [F, t], n) ;; np.gradient(F) ;; np.gradient(h, t)
    np.gradient(T, n, 2.0, axis=(2, 0)) ;; np.linspace(0, t, n)
    np.linspace(-n, 1, 5000, endpoint=False, dtype=np.float32) ;; np.matmul(S, S, out=A[:, :6])
    math.isclose(t, 1) ;; pow(n, 2, 5) ;; t.is_integer() ;; c.conjugate() ;; str(n) + "s"
    len(str(t)) ;; np.array([A, F]) ;; np.array(range(4)) ;; scipy.stats.poisson.logpmf(k, t)
    np.r_[x, t, 1] ;; np.c_[x, y] ;; np.tile(v, (2, n)) ;; np.split(x, 6)
    np.array_split(A, 4, axis=1) ;; np.roll(A, 1) ;; np.tile(x, 9) ;; np.nanstd(holes, axis=0)
    np.gradient(big) ;; np.cov(big) ;; np.corrcoef(x, y)
    np.select([m, ~m], [x, k]) ;; np.kron(A, S) ;; np.unravel_index(A.argmax(), A.shape)
    np.array_equal(x, y) ;; np.einsum("ij,jk->ik", S, F) ;; np.einsum("i,ij,j", x[:6], S, y[:6])
    scipy.special.logsumexp(A, axis=1) ;; math.isclose(t, 0.75)
    math.isclose(x[0], n, rel_tol=t, abs_tol=9) ;; math.isclose(t, math.inf) ;; math.prod((n, t, j))
    math.dist((t, 1), (n, s)) ;; cmath.exp(c * t) ;; cmath.exp(n) ;; cmath.rect(t, n)
    cmath.phase(c * t) ;; cmath.sqrt(-t) ;; cmath.sin(z[1]) ;; t.conjugate() ;; x[0].is_integer()
    np.isclose(t, 0.75) ;; np.sinc(x) ;; np.sinc(t) ;; np.cov(x, y) ;; np.cov(A)
    np.cov(F, rowvar=False, ddof=0) ;; np.cov(x, k, rowvar=False) ;; np.corrcoef(P.T)
    np.corrcoef(A, F) ;; np.nanstd(holes) ;; np.nanvar(holes, 0, ddof=1)
    np.nanstd(holes, axis=1, keepdims=True)
    np.unravel_index(n, (2, 2, 3)) ;; np.array_equal(x, x * 1)
    np.array_equal(v, [1, -2, 0.5]) ;; np.tile(v, n) ;; np.tile(F, 2) ;; np.tile(t, 3)
    np.tile(x[:, None], (1, n)) ;; np.kron(F, S) ;; np.kron(F, F) ;; np.kron(v, k)
    np.block([[S, P], [P.T, np.eye(3)]]) ;; np.block([[F, F], [F, F]]) ;; np.block([[v, w]])
    np.sqrt(np.diag(S)) ;; A.diagonal().sum() ;; a = x * 2; a[:6] = np.diag(A); a ;; np.diag(S)[1]
    A.ravel() * 2 ;; F.ravel()[k] ;; np.ravel(y).sum() ;; np.trace(A) ;; np.fill_diagonal(A, t)
    np.fill_diagonal(A.T, 0) ;; np.copyto(x, 0) ;; np.diag(A.ravel())
    np.array([T, T + 1], dtype=np.float32) ;; np.array([o, o]) ;; np.meshgrid(range(n), [1.0, t])
    np.r_[h, t] ;; np.r_[0, k] ;; np.r_[[1, 2], j] ;; np.c_[F, F] ;; np.c_[np.ones(6), P]
    np.c_[t, 1] ;; np.diff(x, prepend=0) ;; np.diff(h, append=h[-1], prepend=v) ;; np.roll(F, n)
    np.linalg.norm(z, 1) ;; np.average(A, axis=0, weights=x[:6]) ;; np.average(k, weights=y * y)
    np.average(v, weights=[1, 2, 3]) ;; scipy.stats.halfnorm.pdf(x, scale=t)
    scipy.stats.halfnorm.logpdf(t) ;; scipy.stats.lognorm.logpdf(x, t, scale=2)
    scipy.stats.lognorm.pdf(t, s=y) ;; scipy.stats.expon.pdf(x, scale=t)
    scipy.stats.expon.logpdf(t, n) ;; scipy.stats.uniform.logpdf(t, 0, n)
    scipy.stats.uniform.pdf(x, -1, 3) ;; scipy.stats.gamma.logpdf(x, a=t, scale=n)
    scipy.stats.gamma.pdf(k, y) ;; scipy.stats.beta.logpdf(x / 4, t, n)
    scipy.stats.poisson.pmf(x * 2, mu=y) ;; scipy.stats.binom.logpmf(k, n, t)
    scipy.stats.bernoulli.logpmf(k, t) ;; scipy.stats.norm(t, 2).pdf(x)
    d = scipy.stats.poisson(mu=t); d.logpmf(k).sum() + d.pmf(n)
    scipy.stats.norm(x, scale=t).logpdf(1) ;; np.apply_along_axis(lambda r: r.max() - r.min(), 1, A)
    np.apply_along_axis(np.cumsum, 0, A)
    np.apply_along_axis(lambda r, a: np.outer(r, r) * a, 0, P, t)
    np.apply_along_axis(lambda r: r / r.sum(), -1, F)
    np.apply_along_axis(lambda r: np.outer(r, r).T, 1, P)
    np.apply_along_axis(lambda r: [r[0], 1], 1, P)
    np.piecewise(x, [x < 0, x >= 0], [lambda a: -a, lambda a: a * a])
    np.piecewise(F, [F < -1, F > 99], [np.sin, lambda a: a.max(), t]) ;; np.piecewise(k, [k], [t])
    np.ndarray.sum(x) ;; import copy; copy.copy(F) ;; import copy; copy.deepcopy(F)
    np.astype(x, int) ;; np.astype(s, float, copy=False) ;; np.real(x) ;; np.shape(A)
    np.matrix_transpose(T) ;; np.vsplit(A, 2) ;; np.linalg.matmul(S, A) ;; np.can_cast(x, int)
    np.common_type(x, h) ;; np.isrealobj(z) ;; np.iterable(x) ;; np.complex64(t) ;; np.flipud(A)
    np.add(k, k, dtype="l")[0], np.add(k, k, dtype="q")[0], k.astype("q")[0]
    np.rot90(A) ;; np.rot90(F, -1) ;; np.rot90(T, 2, (2, 0)) ;; np.rot90(T, n, [1, -1])
    np.rot90(A, 4)
""")

# These are captured, and run at least partly in the library.
LIBRARY = lines("""
    math.frexp(t) ;; j.bit_count() ;; np.linalg.norm(z) ;; format(t, ".2f") ;; str(x[0]) ;; repr(x)
    "%d and %.1f" % (n, t) ;; np.modf(x) ;; np.frexp(x) ;; np.add(x, y, out=x, where=m)
    np.hypot.reduce(A) ;; np.add.reduceat(x, [0, 4]) ;; np.add.at(x, k, 1.5) ;; x.sum(where=m)
    A.max(axis=0, initial=0) ;; np.sum(A, axis=0, out=x[:7]) ;; half.mean() ;; z.var() ;; x[:] = z
    z.astype(float) ;; S @= S ;; x == None ;; z.real ;; z.imag ;; x.imag ;; z.imag[1:] = 0
    A.strides ;; y.ravel() ;; A.ravel() ;; F.ravel("F") ;; np.angle(z) ;; days[1:] - days[:-1]
    days[2] ;; days == days ;; (days - days[0]).view(np.int64) ;; days[1] = days[0] ;; rec["x"]
    a = rec[n].copy(); rec["x"] = x; a["x"] ;; a = rec[-1].__copy__(); a["tag"] = 7; a
    rec["x"][:] = x ;; rec["x"] += 1 ;; days.copy() ;; days.max() ;; np.zeros(n, "m8[s]")
    np.array([[x], [y]]) ;; np.array([[A]]) ;; np.array([[o], [o]])
    np.array([x, [1] * 12]) ;; np.ascontiguousarray(F) ;; np.full(3, v) ;; np.linspace(v, w, n)
    scipy.stats.gamma.cdf(x, t) ;; np.datetime64("today") > days ;; np.datetime64("2001") > days
    np.arange(0, t, 0.1) ;; np.logspace(0, 1, 9) ;; np.r_[0:n] ;; np.mgrid[0:1:5j, :2] ;; np.diag(A)
    A.diagonal(1) ;; np.tri(n) ;; np.broadcast_to(v, (n, 3))
    np.lib.stride_tricks.sliding_window_view(x, n) ;; np.repeat(x, k) ;; np.sort(big)
    np.argsort(x, kind="stable") ;; x.sort() ;; np.partition(long, 2500)[2500] ;; np.median(big, 0)
    np.percentile(x, [5, 95]) ;; np.quantile(long, t) ;; np.nanmedian(holes)
    np.unique(k, return_counts=True) ;; np.nonzero(A) ;; np.argwhere(m)
    np.where(m) ;; np.flatnonzero(m) ;; np.flatnonzero(F) ;; k.nonzero() ;; x[np.where(x > 0)] = 0
    np.bincount(k, weights=x, minlength=9) ;; np.histogram(long, 1000) ;; np.histogram(x, "auto")
    np.isin(k, [1, 2]) ;; np.histogram(x, bins=np.sort(y), density=True)
    np.searchsorted(np.sort(x), t) ;; np.digitize(x, [0, 1]) ;; np.interp(x, np.sort(y), k)
    np.convolve(long, v, "same") ;; np.correlate(x, v) ;; np.polyfit(x, y, 2) ;; np.delete(x, n)
    np.insert(x, 1, t) ;; np.triu_indices(len(x), 1) ;; np.putmask(x, m, 0)
    np.fill_diagonal(A, v) ;; np.dot(t, h) ;; np.dot(T, A.T) ;; np.linalg.inv(S)
    np.linalg.solve(S, P) ;; np.linalg.solve(S, x[:6]) ;; np.linalg.det(S) ;; np.linalg.eigh(S)
    np.linalg.svd(big, full_matrices=False).S ;; np.linalg.cholesky(S) ;; np.linalg.qr(A)
    np.linalg.slogdet(S) ;; np.linalg.lstsq(P, x[:6], rcond=None) ;; np.linalg.norm(A, 2)
    np.linalg.matrix_power(S, n) ;; np.fft.fft(long) ;; np.fft.irfft(np.fft.rfft(x), n=len(x))
    np.fft.fftfreq(len(long), t) ;; np.fft.fft2(big) ;; np.einsum("ij,kj->ik", big, big)
    np.einsum("ji,jk", big.T, big.T) ;; np.einsum("ii->i", S) ;; np.einsum("ij->ji", A)
    scipy.linalg.solve_triangular(S, P, lower=True) ;; scipy.linalg.expm(S / 99)
    scipy.linalg.cho_solve((S, False), P) ;; scipy.ndimage.gaussian_filter(big, t)
    scipy.ndimage.label(A > 0) ;; scipy.signal.convolve2d(big, P, mode="same")
    scipy.signal.lfilter(v, w, long) ;; scipy.spatial.distance.cdist(P, P) ;; rng.random()
    rng.random(n) ;; rng.normal(t, 2, size=(n, 500)) ;; rng.normal(x, t) ;; rng.integers(10)
    rng.integers(5, 4000, n) ;; rng.integers(0, len(x), dtype=np.int32) ;; rng.choice(x)
    rng.choice(len(v), p=w / 6) ;; rng.choice(5000, size=100, replace=False) ;; rng.choice(A, 2)
    rng.permutation(n) ;; rng.permutation(A) ;; rng.shuffle(x) ;; rng.standard_normal(out=x)
    rng.poisson(t, j) ;; rng.binomial(k, t) ;; rng.uniform(-t, t)
    rng.multivariate_normal(x[:6], S, 4) ;; rng.dirichlet(w) ;; rng.choice([-1, 1], size=A.shape)
    rng.multinomial(9, w / 6) ;; np.random.default_rng(n).random(2)
    np.random.default_rng(rng).random() ;; np.random.RandomState(n).randn(2, n) ;; legacy.randint(9)
    legacy.rand() ;; np.random.seed(n); np.random.rand(n, 2) ;; np.random.randint(0, n, 4)
    np.random.normal(size=n) ;; np.random.shuffle(k) ;; (np.random.random(), np.random.choice(k))
    (random.random(), random.gauss(0, t), random.randint(1, n))
    (random.choice([-1, 1]), random.randrange(len(x))) ;; np.linalg.eigvals(A[:, :6])
    np.abs(np.linalg.eigvals(A[:, :6])).max() ;; np.linalg.eig(A[:, :6]).eigenvalues
    np.linalg.eig(S) ;; a, b = np.linalg.eig(A[:, 1:]); b[:, np.argsort(a.real)] * 2 ;; np.roots(v)
    np.roots([1, 0, t]) ;; np.real_if_close(z) ;; np.emath.sqrt(x) ;; np.emath.log(t)
    np.zeros(np.array([2, 3])) ;; a = x * 2; b = a[1:]; a.shape = (3, 4); a, b, a.sum(0)
    a = A + 1; q = a; a.shape = -1; q[7] = 0; a ;; z.real = x ;; z.imag = 0
    days + np.timedelta64(n, "D") ;; np.array([a * 2 for a in long])
    np.array([r.sum() for r in big]) ;; np.sum([a for a in long if a > 0])
    np.stack([r * 2 for r in big]) ;; np.mean([np.sin(i * t) for i in range(1000)])
    np.median([a for a in long]) ;; np.concatenate([r[r > 0] for r in big])
    long - [a for a in long] ;; np.median(x) ;; np.median(x[:n]) ;; np.median(holes, 0)
    np.median(T, 1)
    np.median(h) ;; np.median(k) ;; np.median(F) ;; np.median([t, 1, 2]) ;; np.percentile(x, n)
    np.percentile(x, [0, 100]) ;; np.quantile(holes, t, axis=1) ;; np.percentile(A, w)
    np.interp(t, np.sort(x), y) ;; np.interp(n, [0, 1, 4], w) ;; np.interp(-9 * t, np.arange(12), x)
    np.interp(99 * t, np.arange(12), k) ;; np.digitize(t, np.sort(x))
    np.digitize(n, [0, 3, 3, 4]) ;; d = np.diag(S); S += 1; d * 2
    a = F.ravel(); F[0, 0] = 9; a + 1 ;; random.choice(x) ;; rng.choice([0, 1], p=[t, 1 - t])
    scipy.stats.beta.pdf(t, 2, 3) ;; scipy.stats.binom.pmf(k, 9, t) ;; scipy.stats.norm.ppf(0.975)
    scipy.stats.t.interval(0.95, n) ;; scipy.stats.t(n).sf(x) ;; scipy.stats.gamma(t).mean()
    scipy.stats.norm(t).rvs() ;; scipy.stats.norm(0, t).rvs(n)
    scipy.stats.poisson.rvs(t, size=(2, n), random_state=rng) ;; scipy.stats.bernoulli.rvs(t)
    scipy.stats.uniform.rvs(random_state=n)
    scipy.stats.multivariate_normal.logpdf(P, v, np.eye(3))
    scipy.stats.multivariate_normal.pdf(x[:6], mean=y[:6], cov=S) ;; prior.logpdf(x) ;; prior.ppf(t)
    scipy.stats.norm(t, 2) ;; (scipy.stats.norm(t) if x[0] > 0 else scipy.stats.norm(-t)).pdf(x)
    sparse @ x ;; sparse.dot(z) ;; sparse * k ;; wide @ h ;; wide @ x[:, None]
    scipy.sparse.linalg.spsolve(sparse, x) ;; spline(t) ;; spline(A) * 2 ;; broken(t) + 1
    broken(k) ;; a = sparse @ x; sparse.data[0] = 9; a, sparse @ x
    np.apply_along_axis(lambda r: r.sort() or 1, 0, P) ;; np.apply_along_axis(np.sort, 1, A)
    np.longlong(k) ;; np.imag(z) ;; np.empty_like(A).shape ;; d = S.diagonal().real; S[0, 0] = 5; d
    a = holes[:, 2]; np.nan_to_num(a.ravel(), copy=False); a ;; np.asarray(k, "q")[0]
    np.less(z * np.nan, z * 1); x
""")

# NumPy raises for these, so the graph must not finish.
ERRORS = lines("""
    x + v ;; k += t ;; u + 300 ;; m - m ;; x[12] ;; x[1, 2] ;; x[t] ;; A @ A ;; v += x ;; x[:1] += v
    v += P ;; x.reshape(5, -1) ;; np.zeros(-n) ;; x.sum(1) ;; x[:0].max() ;; bool(x) ;; len(o)
    t / 0 ;; t << 1 ;; math.sqrt(-t) ;; k ** -n ;; np.stack([x, v]) ;; u[0] = 300 ;; x[m[:5]]
    np.array([x, v]) ;; x.nothing ;; np.linalg.inv(A) ;; np.pad(x, -1) ;; np.eye(-n)
    np.tensordot(A, A.T) ;; P[0] = [[1, 2, 3]] ;; x[0] = v ;; np.average(x, weights=x * 0)
    np.squeeze(A, 0) ;; np.einsum("i,i", x, v) ;; np.repeat(x, -n) ;; float(x)
    a = F + 1; a.shape = -1 ;; broken(x) ;; sparse @ v ;; np.vectorize(lambda a: 1 / a)(k)
    np.apply_along_axis(lambda r: r[r > 0], 1, P)
    np.astype([1, 2], float) ;; np.astype(t, int) ;; np.astype(x, int, "C")
    np.hsplit(A, 7, axis=1) ;; x.sum(keepdims=1.0) ;; np.eye(3, k=0.0)
    np.asarray(x, order="")
    np.array([300] * 200, np.uint8); x ;; np.pad(k, 1, constant_values=None) ;; complex(t, None)
""")

# These break the graph, and what is traced around the break must still be right.
BROKEN = lines("""
    np.vectorize(lambda *a: sum(len(type(b).__name__) for b in a))(h, s, j, o, n)
    scipy.signal.sosfiltfilt(scipy.signal.butter(4, [5, 40], "band", fs=250, output="sos"), long)
    d = scipy.stats.norm(t); d.kwds ;; wide.dot(x) ;; sparse.data = sparse.data * 2; sparse @ x
    sparse.data *= 2; sparse @ x ;; f = np.vectorize(lambda a: a + 1 if a > 0 else 0.0); f(x)
    np.vectorize(lambda a, b: a * b if a > 0 else 0)(A, t)
    np.vectorize(lambda a, b: (a, b > 0))(x, k)
    np.vectorize(lambda a: "u" if a > 0 else "down")(x) ;; np.vectorize(math.erf, otypes=[float])(F)
    np.vectorize(max)(x, y) ;; np.vectorize(lambda a: None)(v)
    np.vectorize(lambda a, b: a * b)(u, n)
""")
