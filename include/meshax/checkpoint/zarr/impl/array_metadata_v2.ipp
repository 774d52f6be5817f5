#pragma once

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/zarr/array_metadata_v2.hpp>
#include <meshax/checkpoint/zarr/cf_attributes.hpp>
#include <meshax/checkpoint/zarr/fill_value.hpp>

namespace meshax::detail {

/// NumPy's code, such as "<f4". TensorStore adds "bfloat16".
inline data_type parse_numpy_type(const json_field& field) {
  field.check(!field.value().is_array(), "a structured data type is not supported; save one array for each field");
  const std::string& code = field.text();
  if (code == "bfloat16") return find_data_type<bfloat16>();
  using family = data_type::family;
  for (const auto& [letter, kind] : {std::pair{"b", family::boolean},
                                     {"i", family::signed_integer},
                                     {"u", family::unsigned_integer},
                                     {"f", family::real},
                                     {"c", family::complex}}) {
    for (const data_type& type : data_types) {
      if (type.kind != kind || !code.ends_with(concat(letter, type.bytes))) continue;
      const std::string order = code.substr(0, code.rfind(letter));
      if (order == "<" || order == ">" || (order == "|" && type.bytes == 1)) return type;
    }
  }
  const char letter = code.size() > 1 ? code[1] : ' ';
  refuse_data_type(field, code,
                   letter == 'S' || letter == 'U'   ? " (strings)"
                   : letter == 'O'                  ? " (strings or other objects)"
                   : letter == 'M' || letter == 'm' ? " (times)"
                                                    : "");
}

zarr_array parse_zarr_v2_array(std::string_view text, std::string_view where, std::string_view attributes_text,
                               std::string_view attributes_where) {
  const json document = parse_json(text, where);
  const json_field root(document, where);
  root["zarr_format"].expect(root["zarr_format"].count() == 2, "2");
  zarr_array array{parse_numpy_type(root["dtype"]), root["shape"].extents()};
  array.chunk_shape = parse_chunk_shape(root["chunks"], array.shape);
  check_limits(array, where);
  array.key_prefix = false;
  array.key_separator = parse_key_separator(root, root.text_or("dimension_separator", "."));
  array.codecs.big_endian = root["dtype"].text().starts_with('>');
  const std::string order = root["order"].text();
  root["order"].expect(order == "C" || order == "F", "\"C\" or \"F\"");
  if (order == "F") array.codecs.order = dimension_order{}.then(dimension_order::reversal(array.shape.rank));
  if (const std::optional<json_field> filters = root.find("filters")) {
    for (const json_field& filter : filters->elements()) {
      root.check(false, "the filter ", in_quotes(filter["id"].text()), " is not supported", how_to_convert);
    }
  }
  if (const std::optional<json_field> compressor = root.find("compressor")) {
    const std::string name = (*compressor)["id"].text();
    array.codecs.compressor = compression_named(name);
    root.check(array.codecs.compressor != compression::none, "the compressor ", in_quotes(name), " is not supported",
               how_to_convert);
  }
  // With no fill value, zarr-python still leaves out the chunks of zeros. Some tools write 0 for any type.
  const std::optional<json_field> fill = root.find("fill_value");
  if (fill && (holds_reals(array.type) || fill->value() != 0)) array.fill = parse_fill_value(*fill, array.type);

  const json notes = parse_json(attributes_text, attributes_where);
  const json_field attributes(notes, attributes_where);
  if (attributes.find("_ARRAY_DIMENSIONS")) array.adopt(cf_conversion(attributes, array.type, fill));
  return array;
}

}  // namespace meshax::detail
