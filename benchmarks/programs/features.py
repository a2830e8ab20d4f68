"""pandas feature engineering: Series arithmetic, rolling, groupby, assign."""

import numpy as np
import pandas as pd


def zscore(s):
    return (s - s.mean()) / s.std()


def features(df, window=5):
    mid = (df["bid"] + df["ask"]) / 2
    spread = (df.ask - df.bid) / mid
    ret = np.log(mid / mid.shift(1))
    return df.assign(
        mid=mid,
        spread_bp=1e4 * spread,
        ret=ret.fillna(0.0),
        vol=ret.rolling(window).std(),
        z=zscore(np.log1p(df["volume"])),
        wide=np.where(spread > spread.median(), 1, 0),
        rel=lambda d: d["volume"] / d.groupby("sym")["volume"].transform("mean"),
        capped=spread.clip(upper=0.002),
    )


def make(scale):
    r = np.random.default_rng(0)
    n = 500 * scale
    bid = 100 + r.normal(size=n).cumsum() * 0.1
    bid[7] = np.nan
    df = pd.DataFrame(
        dict(
            bid=bid,
            ask=bid + r.uniform(0.01, 0.3, n),
            volume=r.integers(1, 1000, n),
            sym=r.choice(["A", "B"], n),
        ),
        index=pd.date_range("2024-01-01", periods=n, freq="min"),
    )
    return features, (df,)
