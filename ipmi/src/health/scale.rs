//! From a sensor's one byte to a value with a unit (36.3).

use ipmi_rs::storage::sdr::Unit;

#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    /// The sign, rate and percentage; the base unit; the second unit.
    units: [u8; 3],
    linearization: u8,
    /// M, B and the exponents, packed as in the record and in Get Sensor Reading Factors.
    pub(super) factors: [u8; 6],
}

impl Scale {
    /// `None` if the full record says that the sensor gives no number.
    pub(super) fn of(record: &[u8; 47]) -> Option<Self> {
        (record[20] >> 6 != 3).then_some(Self {
            units: *record[20..].first_chunk()?,
            linearization: record[23] & 0x7f,
            factors: *record[24..].first_chunk()?,
        })
    }

    /// Whether the factors differ from reading to reading, so that the BMC must be asked for them.
    pub(super) fn varies(self) -> bool {
        self.linearization >= 0x70
    }

    pub(super) fn has_unit(self) -> bool {
        self.units[1] != 0 || self.units[0] & 1 == 1
    }

    pub(super) fn convert(self, raw: u8) -> Option<f64> {
        let x = match (self.units[0] >> 6, raw.cast_signed()) {
            (1, negative @ ..0) => f64::from(negative) + 1.0,
            (1 | 2, signed) => f64::from(signed),
            _ => f64::from(raw),
        };
        let [m_low, m_high, b_low, b_high, _, exponents] = self.factors;
        let ten_bits =
            |low, high: u8| f64::from(i16::from(high.cast_signed() >> 6) << 8 | i16::from(low));
        let power = |high_nibble: u8| 10_f64.powi(i32::from(high_nibble.cast_signed() >> 4));
        let offset = ten_bits(b_low, b_high) * power(exponents << 4);
        let y = (ten_bits(m_low, m_high) * x + offset) * power(exponents);
        let value = match self.linearization {
            0 | 0x70.. => y,
            1 => y.ln(),
            2 => y.log10(),
            3 => y.log2(),
            4 => y.exp(),
            5 => 10_f64.powf(y),
            6 => y.exp2(),
            7 => y.recip(),
            8 => y.powi(2),
            9 => y.powi(3),
            10 => y.sqrt(),
            11 => y.cbrt(),
            _ => return None,
        };
        // Powers of ten are inexact in binary, and 12.096 would be 12.096000000000002.
        Some((value * 1e6).round() / 1e6 + 0.0).filter(|value| value.is_finite())
    }

    /// `°C`, `%`, `W/h`, or nothing.
    pub(super) fn unit(self) -> String {
        let [flags, base, second] = self.units;
        let mut unit = match flags >> 1 & 3 {
            1 => format!("{}/{}", symbol(base), symbol(second)),
            2 => format!("{}·{}", symbol(base), symbol(second)),
            _ => symbol(base),
        };
        unit += ["", "/µs", "/ms", "/s", "/min", "/h", "/day", ""][usize::from(flags >> 3 & 7)];
        if flags & 1 == 1 { format!("% {unit}").trim_end().into() } else { unit }
    }
}

/// Table 43-15. ipmi-rs gives a unit's name only after a number.
fn symbol(code: u8) -> String {
    match Unit::from(code) {
        Unit::Unspecified | Unit::Unknown(_) => String::new(),
        unit => unit.display(true, 2_u8).trim_start_matches("2 ").into(),
    }
}
