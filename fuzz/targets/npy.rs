//! `.npy` files, as fields and as tables of points or of a series.

#![no_main]

use fuzz::Reading;
use ndarray::{Array2, ArrayD, array};
use ndarray_npy::{ReadNpyExt, ReadableElement, WritableElement, WriteNpyExt};

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| check(input));

fn seed() {
    let table = array![[0_u8, 1], [1, 2], [1, 0]];
    let files = [
        written(table.mapv(f64::from)),
        written(table.mapv(f32::from)),
        written(table.mapv(i16::from)),
        written(table.mapv(|value| value > 0)),
    ];
    fuzz::seed("npy", Reading::seeds(files.concat()));
}

/// The table in C order, and its transpose in Fortran order.
fn written(table: Array2<impl WritableElement>) -> Vec<Vec<u8>> {
    let write = |view: ndarray::ArrayView2<'_, _>| {
        let mut file = Vec::new();
        view.write_npy(&mut file).map(|()| file).unwrap()
    };
    vec![write(table.view()), write(table.t())]
}

fn check(input: &[u8]) {
    let Some(reading) = Reading::new(input) else { return };
    if let Some(values) = reading.check("data.npy", "") {
        compare::<f64>(&reading, &values);
        compare::<f32>(&reading, &values);
        compare::<i32>(&reading, &values);
        compare::<i16>(&reading, &values);
        compare::<u8>(&reading, &values);
    }
}

/// If `ndarray-npy` reads the file as an array of `T`, it finds the same `values`.
fn compare<T: ReadableElement + Copy + Into<f64>>(reading: &Reading<'_>, values: &ArrayD<f64>) {
    if let Ok(theirs) = ArrayD::<T>::read_npy(reading.contents) {
        let theirs = theirs.mapv(|value| reading.rounded(value.into()));
        assert!(values.iter().eq(&theirs), "{values} is not {theirs}");
    }
}
