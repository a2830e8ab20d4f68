"""SciPy's functions that run as library calls. Each is pure, as `numpy/allow_list` defines."""

from tracelab.library.core.registry import Kind, allow

allow(
    "scipy.special",
    """ai_zeros assoc_laguerre comb diric factorial factorial2 h1vp h2vp ivp jn_zeros jnp_zeros jvp
    kvp lambertw multigammaln perm polygamma roots_chebyt roots_hermite roots_hermitenorm
    roots_jacobi roots_laguerre roots_legendre sinc softplus spherical_in spherical_jn spherical_kn
    spherical_yn yn_zeros yvp zeta""",
)
allow(
    "scipy.linalg",
    """block_diag cho_factor cho_solve cho_solve_banded cholesky cholesky_banded circulant
    companion convolution_matrix coshm cosm det dft eig eig_banded eigvals eigvals_banded expm
    hadamard hankel hessenberg hilbert inv ishermitian issymmetric
    khatri_rao ldl lu lu_factor lu_solve matmul_toeplitz norm orthogonal_procrustes pascal
    pinv pinvh polar qr rq schur sinhm sinm solve solve_banded solve_circulant solve_continuous_are
    solve_continuous_lyapunov solve_discrete_are solve_discrete_lyapunov solve_sylvester
    solve_toeplitz solve_triangular solveh_banded sqrtm subspace_angles svd svdvals toeplitz""",
    fresh=False,
)
allow(
    "scipy.linalg",
    "eigh eigh_tridiagonal eigvalsh eigvalsh_tridiagonal lstsq null_space orth",
    Kind.DATA,
)
allow(
    "scipy.fft",
    """dct dctn dst dstn fft fft2 fftfreq fftn fftshift hfft idct idctn idst idstn ifft ifft2 ifftn
    ifftshift ihfft irfft irfft2 irfftn rfft rfft2 rfftfreq rfftn""",
    fresh=False,
)
allow("scipy.fft", "next_fast_len", folds=True)
allow(
    "scipy.signal",
    """chirp convolve convolve2d correlate correlate2d detrend fftconvolve filtfilt gausspulse
    get_window hilbert lfilter lfilter_zi lombscargle medfilt medfilt2d oaconvolve savgol_coeffs
    savgol_filter sawtooth sosfilt sosfilt_zi sosfiltfilt square unit_impulse wiener""",
    fresh=False,
)
allow(
    "scipy.signal",
    """argrelextrema argrelmax argrelmin bessel bilinear butter cheby1 cheby2 coherence
    correlation_lags csd decimate deconvolve ellip firwin firwin2 freqz iirfilter iirnotch iirpeak
    istft peak_prominences periodogram resample resample_poly spectrogram stft tf2sos upfirdn
    welch""",
    Kind.DATA,
    fresh=False,
)
allow(
    "scipy.ndimage",
    """affine_transform binary_closing binary_dilation binary_erosion binary_fill_holes
    binary_hit_or_miss binary_opening binary_propagation black_tophat convolve convolve1d correlate
    correlate1d distance_transform_edt fourier_gaussian fourier_shift
    gaussian_filter gaussian_filter1d gaussian_gradient_magnitude gaussian_laplace
    generate_binary_structure grey_closing grey_dilation grey_erosion grey_opening label laplace
    map_coordinates maximum_filter maximum_filter1d median_filter minimum_filter minimum_filter1d
    morphological_gradient percentile_filter prewitt rank_filter shift sobel spline_filter
    uniform_filter uniform_filter1d white_tophat""",
)
allow(
    "scipy.spatial.distance",
    """braycurtis canberra cdist chebyshev cityblock correlation cosine euclidean hamming jaccard
    jensenshannon mahalanobis minkowski pdist sqeuclidean squareform""",
    fresh=False,
)
allow("scipy.integrate", "cumulative_simpson cumulative_trapezoid romb simpson")
allow(
    "scipy.ndimage",
    "maximum mean median minimum rotate standard_deviation sum sum_labels variance zoom",
    Kind.DATA,
)
allow("scipy.signal.windows", "blackman blackmanharris boxcar gaussian hamming hann kaiser tukey")
allow("scipy.spatial", "distance_matrix")
allow("scipy.interpolate", "griddata interpn pchip_interpolate", Kind.DATA)
allow(
    "scipy.stats",
    """circmean circstd circvar energy_distance entropy gmean hmean iqr kurtosis
    median_abs_deviation moment percentileofscore rankdata scoreatpercentile sem skew trim_mean
    variation wasserstein_distance zscore""",
)
allow("scipy.optimize", "linear_sum_assignment nnls")
