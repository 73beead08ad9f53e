//! The kernels as DataFusion functions. One adapter serves them all.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::cast::{self, Options};
use crate::json::path::{Extractor, Form, Path};
use crate::text::mask::Mask;
use crate::text::pattern::{Anchors, Pattern};
use crate::text::{case, hash::hash, normalize::normalize, replace::replace};
use crate::time::{Format, Zone, unix};
use crate::{Checked, Error, Kernel, Reason, Result, Type, json};

/// A row that a function failed on. It travels inside a [`DataFusionError::External`].
#[derive(Debug)]
pub struct BadValue(pub Reason);

impl std::fmt::Display for BadValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadValue {}

/// One use of a function: the column that it works on, and the constants after it.
pub struct Call<'a> {
    pub input: &'a Field,
    constants: &'a [Option<String>],
    defaults: &'a Options,
}

impl Call<'_> {
    pub fn optional(&self, index: usize) -> Option<&str> {
        self.constants.get(index)?.as_deref()
    }

    pub fn text(&self, index: usize) -> Result<&str> {
        self.optional(index).ok_or_else(|| Error::invalid(format!("argument {} is missing", index + 2)))
    }

    /// All that are not null.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.constants.iter().flatten().map(String::as_str)
    }

    pub fn number<T: std::str::FromStr>(&self, index: usize) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse().map_err(|_| Error::invalid(format!("argument {} must be a whole number", index + 2)))
        };
        self.optional(index).map(parse).transpose()
    }

    /// The pipeline's.
    pub fn zone(&self) -> &Zone {
        &self.defaults.zone
    }

    /// Runs `kernel` on the input's text.
    pub fn on_text(&self, kernel: Kernel) -> Result<Kernel> {
        Ok(cast::text(self.input, &self.defaults.zone)?.then(kernel))
    }

    /// A format at `index` and a zone after it, both optional.
    fn time_options(&self, index: usize) -> Result<Options> {
        let zone = self.optional(index + 1).map_or_else(|| Ok(self.defaults.zone.clone()), Zone::named)?;
        Ok(Options { format: self.optional(index).map(Format::new).transpose()?, zone, ..self.defaults.clone() })
    }

    fn unit(&self) -> Result<unix::Unit> {
        let unit = unix::Unit::deserialize(self.optional(0).unwrap_or("second").into_deserializer());
        unit.map_err(|_: serde::de::value::Error| {
            Error::invalid("the unit is second, millisecond, microsecond or nanosecond")
        })
    }

    fn json_at(&self, form: Form, output: Type) -> Result<Kernel> {
        let extractor = Extractor::new(vec![(Path::new(self.text(0)?)?, form)]);
        Ok(json_text(self.input, &self.defaults.zone)?.then(Kernel::on_text(output, move |input| {
            let (mut columns, faults) = extractor.extract(input)?;
            Ok(Checked { values: columns.swap_remove(0), faults })
        })))
    }
}

/// The kernel that gives JSON text to look into. Text is taken as it is, since the look checks it.
pub fn json_text(input: &Field, zone: &Zone) -> Result<Kernel> {
    if Type::of(input) == Some(Type::Json) {
        Ok(Kernel::identity(Type::Json))
    } else if input.data_type().is_nested() {
        Ok(json::from_values(input, zone))
    } else {
        cast::text(input, zone)
    }
}

type Build = dyn Fn(&Call) -> Result<Kernel> + Send + Sync;
type Builtin = (&'static str, fn(&Call) -> Result<Kernel>);

const BUILTINS: [Builtin; 18] = [
    ("mask_all(x, length?)", |call| call.on_text(Mask::All.kernel(call.number(0)?)?)),
    ("mask_email(x, length?)", |call| call.on_text(Mask::Email.kernel(call.number(0)?)?)),
    ("mask_regex(x, pattern)", |call| json::rewriting(call.zone(), call.text(0)?, Mask::regex)?(call.input)),
    ("mask_substring(x, start?, end?, length?)", |call| {
        call.on_text(
            Mask::Substring { start: call.number(0)?.unwrap_or(0), end: call.number(1)? }.kernel(call.number(2)?)?,
        )
    }),
    ("hash(x, key?)", |call| call.on_text(hash(call.constants.first().map(|key| key.as_deref().unwrap_or_default()))?)),
    ("normalize(x)", |call| call.on_text(normalize())),
    ("upper(x)", |call| call.on_text(case::upper())),
    ("lower(x)", |call| call.on_text(case::lower())),
    ("replace_regex(x, pattern, with)", |call| {
        json::rewriting(call.zone(), call.text(0)?, |pattern| replace(pattern, &[(call.text(1)?, true)]))?(call.input)
    }),
    ("matches_regex(x, pattern)", |call| call.on_text(Pattern::new(call.text(0)?, Anchors::WholeValue)?.into_test())),
    ("convert_to(x, type, format?, zone?)", |call| {
        cast::kernel(call.input, call.text(0)?.parse()?, &call.time_options(1)?)
    }),
    ("strptime(x, format?, zone?)", |call| cast::kernel(call.input, Type::Timestamp, &call.time_options(0)?)),
    ("strftime(x, format?, zone?)", |call| {
        if !call.input.data_type().is_temporal() {
            return Err(Error::invalid("the first argument must be a date or a timestamp"));
        }
        cast::kernel(call.input, Type::String, &call.time_options(0)?)
    }),
    ("from_unix_time(x, unit?)", |call| unix::to_timestamp(call.input, call.unit()?, call.defaults)),
    ("format_unix_time(x, unit?, format?, zone?)", |call| {
        unix::to_text(call.input, call.unit()?, &call.time_options(1)?)
    }),
    ("to_unix_time(x, unit?, format?, zone?)", |call| {
        unix::from_time(call.input, call.unit()?, &call.time_options(1)?)
    }),
    ("json_value(x, path)", |call| call.json_at(Form::Text, Type::String)),
    ("json_query(x, path)", |call| call.json_at(Form::Json, Type::Json)),
];

/// Every kernel as a function. `defaults` gives the zone and decimal mark where a call names none.
pub fn all(defaults: &Options) -> Vec<ScalarUDF> {
    BUILTINS.into_iter().map(|(usage, build)| from_kernel(usage, defaults, build)).collect()
}

/// A function of one column and some constants. `usage` is like `name(x, pattern, length?)`, or `name(x, format, …)` for any number.
pub fn from_kernel(
    usage: &str,
    defaults: &Options,
    build: impl Fn(&Call) -> Result<Kernel> + Send + Sync + 'static,
) -> ScalarUDF {
    ScalarUDF::new_from_impl(KernelFunction {
        usage: usage.to_owned(),
        signature: Signature::variadic_any(Volatility::Immutable),
        defaults: defaults.clone(),
        build: Box::new(build),
        compiled: Mutex::default(),
    })
}

type Arguments = (FieldRef, Vec<Option<String>>);

struct KernelFunction {
    usage: String,
    signature: Signature,
    defaults: Options,
    build: Box<Build>,
    /// One entry for each use in the pipeline, so that no batch compiles a pattern again.
    compiled: Mutex<Vec<(Arguments, Kernel)>>,
}

impl KernelFunction {
    fn kernel(&self, fields: &[FieldRef], scalars: &[Option<&ScalarValue>]) -> Result<Kernel, DataFusionError> {
        self.compile(fields, scalars).map_err(|error| DataFusionError::External(Box::new(error.at(&self.usage))))
    }

    fn compile(&self, fields: &[FieldRef], scalars: &[Option<&ScalarValue>]) -> Result<Kernel> {
        let most = self.usage.matches(',').count() + 1;
        let input = fields
            .first()
            .filter(|_| fields.len() <= most || self.usage.contains('…'))
            .ok_or_else(|| Error::invalid("wrong number of arguments"))?;
        let constant = |scalar: &Option<&ScalarValue>| match scalar {
            Some(scalar) => Ok((!scalar.is_null()).then(|| scalar.to_string())),
            None => Err(Error::invalid("every argument after the first must be a constant")),
        };
        let arguments = (input.clone(), scalars.iter().skip(1).map(constant).collect::<Result<Vec<_>>>()?);
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, kernel)) = compiled.iter().find(|(known, _)| *known == arguments) {
            return Ok(kernel.clone());
        }
        let kernel = (self.build)(&Call { input, constants: &arguments.1, defaults: &self.defaults })?;
        compiled.push((arguments, kernel.clone()));
        Ok(kernel)
    }

    /// Timestamps carry the pipeline's zone inside SQL, so that `date_trunc` and the like work in it.
    fn field(&self, output: Type) -> Field {
        let field = output.field(self.name());
        match *field.data_type() {
            DataType::Timestamp(unit, _) => {
                field.with_data_type(DataType::Timestamp(unit, Some(self.defaults.zone.name().into())))
            }
            _ => field,
        }
    }
}

impl ScalarUDFImpl for KernelFunction {
    fn name(&self) -> &str {
        self.usage.split('(').next().unwrap_or_default()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType, DataFusionError> {
        Err(DataFusionError::Internal("the result's type depends on the constant arguments".to_owned()))
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef, DataFusionError> {
        Ok(Arc::new(self.field(self.kernel(args.arg_fields, args.scalar_arguments)?.output())))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue, DataFusionError> {
        let scalars: Vec<_> = args
            .args
            .iter()
            .map(|arg| if let ColumnarValue::Scalar(scalar) = arg { Some(scalar) } else { None })
            .collect();
        let kernel = self.kernel(&args.arg_fields, &scalars)?;
        let constant = scalars[0].is_some();
        let input = args.args[0].to_array(if constant { 1 } else { args.number_rows })?;
        let checked = kernel.apply(&input).map_err(|error| DataFusionError::External(Box::new(error)))?;
        if let Some(fault) = checked.faults.into_iter().next() {
            return Err(DataFusionError::External(Box::new(BadValue(fault.reason))));
        }
        let values = arrow::compute::cast(&checked.values, args.return_field.data_type())?;
        Ok(if constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&values, 0)?)
        } else {
            ColumnarValue::Array(values)
        })
    }
}

impl std::fmt::Debug for KernelFunction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.usage)
    }
}

impl PartialEq for KernelFunction {
    fn eq(&self, other: &Self) -> bool {
        self.usage == other.usage && self.defaults.zone.name() == other.defaults.zone.name()
    }
}

impl Eq for KernelFunction {}

impl Hash for KernelFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.usage.hash(state);
    }
}
